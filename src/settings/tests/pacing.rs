//! Which pace and share apply to a request.

use forbear_core::{Pacing, Share};

use super::*;
use crate::model::request::RequestSpec;

fn shared(fraction: f64) -> Pacing {
    Pacing::Shared(Share::new(fraction).unwrap())
}

#[test]
fn the_pace_and_the_share_of_a_url() {
    let (half, fixed) = ("share = '50%'", "pace = 'fixed'");
    for (flags, general, site, inside, outside) in [
        ("", "", "", Pacing::Adaptive, Pacing::Adaptive),
        ("share = '100%'", half, "", Pacing::Adaptive, Pacing::Adaptive),
        ("", half, fixed, Pacing::Fixed, shared(0.5)),
        ("", fixed, half, shared(0.5), Pacing::Fixed),
        ("", half, "pace = 'adaptive'", shared(0.5), shared(0.5)),
        ("", half, "share = '80%'", shared(0.8), shared(0.5)),
        (half, "", "share = '80%'", shared(0.5), shared(0.5)),
        (half, "", "share = '20%'", shared(0.2), shared(0.5)),
        (fixed, "", half, Pacing::Fixed, Pacing::Fixed),
        ("pace = 'adaptive'", fixed, fixed, Pacing::Adaptive, Pacing::Adaptive),
    ] {
        let file = format!("{general}\n[[site]]\nmatch = 'a.test/in/'\n{site}");
        let settings = resolve(flags, Some(&file), &SavedSettings::default()).unwrap();

        let routes = ["https://a.test/in/1", "https://a.test/1"].map(|to| settings.route(&url(to), None));

        assert_eq!([routes[0].pacing, routes[1].pacing], [inside, outside], "{flags}; {file}");
        assert!(inside == outside || routes[0].name != routes[1].name, "{file}");
    }
}

#[test]
fn a_gateway_is_paced_as_its_own_site_says_or_else_as_the_target_is() {
    let spec = RequestSpec::get(url("https://a.test/"));
    let file =
        "via = 'anycrawler-free'\nvia_url = 'https://gate.test'\n[[site]]\nmatch = 'a.test'\nshare = '50%'";
    let pacing = |more: &str| of_file(&format!("{file}\n{more}")).unwrap().first_route(&spec, None).pacing;

    assert_eq!(pacing(""), shared(0.5));
    assert_eq!(pacing("[[site]]\nmatch = 'gate.test'\nshare = '20%'"), shared(0.2));
}
