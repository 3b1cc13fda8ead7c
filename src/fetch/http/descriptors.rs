//! Divides the process's limit on open files between requests in flight and idle connections.

/// Descriptors left for the job, the ledger, inputs and the runtime.
const RESERVED: u64 = 48;
/// A request can hold a socket and a spilled body, and leave another body waiting for the store.
const PER_REQUEST: u64 = 3;
/// An allowance for the idle connections to one origin.
const PER_POOL: u64 = 8;
/// Trades the reuse of connections against open files and memory, on a list with very many origins.
const MAX_POOLS: u64 = 1024;

/// How many requests in flight and how many connection pools fit within the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DescriptorBudget {
    pub in_flight: u32,
    pub(super) pools: usize,
}

impl DescriptorBudget {
    /// Raises the process's limit towards what `in_flight` needs, and fits into the result.
    pub fn reserve(in_flight: u32) -> DescriptorBudget {
        let wanted = RESERVED + u64::from(in_flight) * PER_REQUEST + MAX_POOLS * PER_POOL;
        DescriptorBudget::within(rlimit::increase_nofile_limit(wanted).unwrap_or(wanted), in_flight)
    }

    fn within(limit: u64, in_flight: u32) -> DescriptorBudget {
        let free = limit.saturating_sub(RESERVED);
        // Each request also sets one descriptor aside for the pools.
        let in_flight = (free / (PER_REQUEST + 1)).clamp(1, in_flight.into());
        let pools = (free.saturating_sub(in_flight * PER_REQUEST) / PER_POOL).clamp(1, MAX_POOLS);
        DescriptorBudget { in_flight: in_flight as u32, pools: pools as usize }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_limit_on_open_files_lowers_what_is_in_flight() {
        assert_eq!(DescriptorBudget::within(1 << 20, 256), DescriptorBudget { in_flight: 256, pools: 1024 });
        assert_eq!(DescriptorBudget::within(256, 256), DescriptorBudget { in_flight: 52, pools: 6 });
        assert_eq!(DescriptorBudget::within(10, 256), DescriptorBudget { in_flight: 1, pools: 1 });
    }
}
