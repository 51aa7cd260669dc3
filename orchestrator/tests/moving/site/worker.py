"""Copies each new place to the second database. It ends with its connection, and Docker starts it again."""

import django
import psycopg

django.setup()

from places.models import Place

with psycopg.connect(dbname="postgres", autocommit=True) as listener:
    listener.execute("LISTEN places")
    for notice in listener.notifies():
        Place.objects.get(pk=notice.payload).save(using="reports")
