"""Serves 95 objects through Django REST framework's paginators and a Graphene connection, until stdin closes."""

import sys
import threading
from wsgiref.simple_server import WSGIRequestHandler, make_server

import django
import graphene
from django.conf import settings

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "file:things?mode=memory&cache=shared"}},
    REST_FRAMEWORK={"PAGE_SIZE": 20, "UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": []},
)
django.setup()

# These read the settings as they are imported.
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import connection, models  # noqa: E402
from django.urls import path  # noqa: E402
from rest_framework import decorators, generics, pagination, response, serializers  # noqa: E402


class Thing(models.Model):
    number = models.IntegerField(primary_key=True)

    class Meta:
        app_label = "things"
        ordering = ["number"]


class ThingSerializer(serializers.Serializer):
    number = serializers.IntegerField()


class ByNumber(pagination.CursorPagination):
    ordering = "number"


class ThingNode(graphene.ObjectType):
    number = graphene.Int()


class ThingConnection(graphene.relay.Connection):
    class Meta:
        node = ThingNode


class Query(graphene.ObjectType):
    things = graphene.relay.ConnectionField(ThingConnection, resolver=lambda *_, **__: list(Thing.objects.all()))


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *_):
        pass


def listing(paginator):
    return generics.ListAPIView.as_view(
        queryset=Thing.objects.all(), serializer_class=ThingSerializer, pagination_class=paginator
    )


@decorators.api_view(["POST"])
def graphql(request):
    result = schema.execute(request.data["query"], variable_values=request.data.get("variables"))
    return response.Response(result.formatted)


schema = graphene.Schema(query=Query)
urlpatterns = [
    path("numbers", listing(pagination.PageNumberPagination)),
    path("offsets", listing(pagination.LimitOffsetPagination)),
    path("cursors", listing(ByNumber)),
    path("graphql", graphql),
]

with connection.schema_editor() as editor:
    editor.create_model(Thing)
Thing.objects.bulk_create(Thing(number=number) for number in range(1, 96))

server = make_server("127.0.0.1", 0, get_wsgi_application(), handler_class=QuietHandler)
server.socket.listen(64)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"http://127.0.0.1:{server.server_port}", flush=True)
sys.stdin.read()
