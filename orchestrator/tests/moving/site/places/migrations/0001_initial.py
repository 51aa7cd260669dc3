from django.contrib.gis.db import models
from django.contrib.postgres.operations import CreateExtension
from django.db import migrations

from places.models import VectorField


class Migration(migrations.Migration):
    operations = (
        CreateExtension("postgis"),
        CreateExtension("vector"),
        migrations.CreateModel(
            "Place",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True,
                        primary_key=True,
                        serialize=False,
                        verbose_name="ID",
                    ),
                ),
                ("name", models.TextField()),
                ("point", models.PointField()),
                ("embedding", VectorField()),
            ],
        ),
        migrations.RunSQL(
            "CREATE INDEX ON places_place USING hnsw (embedding vector_l2_ops)"
        ),
    )
