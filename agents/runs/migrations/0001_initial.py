import django.db.models.deletion
from django.db import migrations, models

import toolhub.calls.models.calls


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0001_initial"),
        ("calls", "0002_search_index"),
    ]

    operations = [
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=toolhub.calls.models.calls.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("built_in", models.CharField(max_length=64)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("pending", "Pending"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=12,
                    ),
                ),
                ("turns", models.PositiveIntegerField(default=0)),
                ("max_turns", models.PositiveIntegerField()),
                ("input_tokens", models.PositiveBigIntegerField(default=0)),
                ("output_tokens", models.PositiveBigIntegerField(default=0)),
                ("error_type", models.CharField(blank=True, max_length=100)),
                ("created_at", models.DateTimeField()),
                ("changed_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                (
                    "step",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("ask", "Ask"),
                            ("submit", "Submit"),
                            ("collect", "Collect"),
                            ("stop", "Stop"),
                            ("", "None"),
                        ],
                        max_length=8,
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("dispatches", models.PositiveIntegerField(default=0)),
                ("worker_id", models.UUIDField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="agents.agent",
                    ),
                ),
                ("calls", models.ManyToManyField(related_name="runs", to="calls.call")),
            ],
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("turn", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("request", "Request"),
                            ("message", "Message"),
                            ("reply", "Reply"),
                            ("secrets", "Secrets"),
                            ("batch", "Batch"),
                            ("answers", "Answers"),
                            ("outcome", "Outcome"),
                        ],
                        max_length=8,
                    ),
                ),
                ("sealed", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="passages",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["step", "due_at"], name="run_by_step"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["agent", "status"], name="run_by_agent_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("erased_at", None)), fields=["finished_at"], name="run_to_erase"
            ),
        ),
        migrations.AddConstraint(
            model_name="passage",
            constraint=models.UniqueConstraint(
                fields=("run", "kind", "turn"), name="passage_place"
            ),
        ),
    ]
