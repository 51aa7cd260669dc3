from django.contrib.gis.db.models.functions import Distance
from django.contrib.gis.geos import Point
from django.db import connection
from django.db.models.expressions import RawSQL
from django.http import JsonResponse
from django.urls import path

from .models import Place


def places(request):
    if request.method == "POST":
        name = request.body.decode()
        place = Place.objects.create(
            name=name, point=Point(len(name), 1), embedding=f"[{-len(name)},1]"
        )
        connection.cursor().execute("SELECT pg_notify('places', %s)", [str(place.pk)])
        return JsonResponse({"id": place.pk})
    orders = {
        "name": "name",
        "distance": Distance("point", Point(0, 0, srid=4326)),
        "likeness": RawSQL("embedding <-> '[-99,0]'", []),
    }
    lists = {key: Place.objects.order_by(order, "id") for key, order in orders.items()}
    lists["reported"] = Place.objects.using("reports").order_by("id")
    return JsonResponse(
        {key: [place.name for place in found] for key, found in lists.items()}
    )


def names(request):
    return JsonResponse(list(Place.objects.values_list("name", flat=True)), safe=False)


urlpatterns = [path("", places), path("names", names)]
