from django.contrib.gis.db import models


class VectorField(models.Field):
    def db_type(self, connection):
        return "vector(2)"


class Place(models.Model):
    name = models.TextField()
    point = models.PointField()
    embedding = VectorField()
