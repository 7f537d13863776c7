import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import toolhub.calls.fields
import toolhub.calls.models.calls


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0001_initial"),
        ("calls", "0002_search_index"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Destination",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=toolhub.calls.models.calls.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.CharField(max_length=80)),
                ("is_webhook", models.BooleanField(default=False)),
                ("group", models.CharField(blank=True, max_length=64)),
                ("topics", toolhub.calls.fields.JSONText(default=list)),
                ("masked_url", models.CharField(max_length=300)),
                ("sealed", models.TextField()),
                ("is_removed", models.BooleanField(default=False)),
                ("free_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Sum",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "dimension",
                    models.CharField(
                        choices=[
                            ("all", "All"),
                            ("tool", "Tool"),
                            ("agent", "Agent"),
                            ("reviewer", "Reviewer"),
                            ("rule", "Rule"),
                            ("unruled", "Unruled"),
                            ("waits", "Waits"),
                        ],
                        max_length=8,
                    ),
                ),
                ("span", models.PositiveIntegerField()),
                ("start", models.BigIntegerField()),
                ("name", models.TextField(blank=True)),
                ("counts", toolhub.calls.fields.JSONText(default=dict)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("dimension", "span", "start", "name"), name="sum_place"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=toolhub.calls.models.calls.new_id, primary_key=True, serialize=False
                    ),
                ),
                (
                    "topic",
                    models.CharField(
                        choices=[
                            ("arrived", "Arrived"),
                            ("returned", "Came back"),
                            ("expiring", "Expires soon"),
                            ("call.pending", "call.pending"),
                            ("call.decided", "call.decided"),
                            ("call.finished", "call.finished"),
                            ("test", "Test"),
                        ],
                        max_length=16,
                    ),
                ),
                ("data", toolhub.calls.fields.JSONText(default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("sent", "Sent"),
                            ("failed", "Failed"),
                            ("dropped", "Dropped"),
                        ],
                        default="waiting",
                        max_length=8,
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("detail", models.CharField(blank=True, max_length=200)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "call",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="calls.call",
                    ),
                ),
                (
                    "destination",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="approvals.destination",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "indexes": [
                    models.Index(fields=["state", "due_at"], name="delivery_by_due"),
                    models.Index(
                        fields=["destination", "state", "due_at"], name="delivery_by_lane"
                    ),
                    models.Index(fields=["changed_at"], name="delivery_by_change"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Opening",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("opened_at", models.DateTimeField()),
                ("decided_at", models.DateTimeField(null=True)),
                (
                    "call",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="calls.call",
                    ),
                ),
                (
                    "reviewer",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("call", "reviewer"), name="opening_once")
                ],
            },
        ),
    ]
