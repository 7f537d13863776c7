import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import toolhub.calls.fields
import toolhub.calls.models.calls


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                ("digest", models.CharField(max_length=64)),
                ("applied_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="ToolVersion",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("behaviour", models.CharField(max_length=64)),
                ("name", models.CharField(max_length=64)),
                ("description", models.TextField(blank=True)),
                ("input_schema", toolhub.calls.fields.JSONText()),
                ("output_schema", toolhub.calls.fields.JSONText()),
                ("options", toolhub.calls.fields.JSONText()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                ("concurrency", models.PositiveIntegerField()),
                ("behaviours", toolhub.calls.fields.JSONText()),
                ("alive_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=toolhub.calls.models.calls.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("dialect", models.CharField(blank=True, max_length=20)),
                ("run_id", models.UUIDField(db_index=True, null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=toolhub.calls.models.calls.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("tool", models.CharField(max_length=64)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("timed_out", "Timed out"),
                            ("rejected", "Rejected"),
                            ("denied", "Denied"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                            ("unknown", "Unknown"),
                        ],
                        max_length=12,
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("attempt", models.PositiveSmallIntegerField(default=0)),
                ("result_truncated", models.BooleanField(default=False)),
                ("stage", models.PositiveIntegerField(default=0)),
                ("needs_approval", models.BooleanField(default=True)),
                ("requirements", toolhub.calls.fields.JSONText(default=list)),
                ("rules", toolhub.calls.fields.JSONText(default=list)),
                ("held_at", models.DateTimeField(null=True)),
                ("escalates_at", models.DateTimeField(null=True)),
                ("reviewed", models.BooleanField(default=False)),
                ("edited", models.BooleanField(default=False)),
                ("frozen_digest", models.CharField(max_length=64)),
                ("awaits_preview", models.BooleanField(default=False)),
                ("returns", models.PositiveSmallIntegerField(default=0)),
                ("lock", models.CharField(blank=True, max_length=80)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("cancel_requested_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                ("settled", models.BooleanField(default=False)),
                ("contradicted", models.BooleanField(default=False)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("head", models.CharField(max_length=64)),
                ("salt", models.CharField(max_length=32)),
                ("fingerprint", models.CharField(max_length=64)),
                ("tool_key", models.CharField(blank=True, max_length=64)),
                ("behalf", models.TextField(blank=True)),
                ("checked_policy", models.PositiveIntegerField(default=0)),
                ("preview_tries", models.PositiveSmallIntegerField(default=0)),
                ("preview_until", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("dispatches", models.PositiveIntegerField(default=0)),
                ("worker_id", models.UUIDField(null=True)),
                ("pid", models.PositiveIntegerField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                (
                    "summed_as",
                    models.CharField(blank=True, db_default="", default="", max_length=12),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="calls",
                        to="agents.agent",
                    ),
                ),
                (
                    "batch",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="calls",
                        to="calls.batch",
                    ),
                ),
                (
                    "retry_of",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="retries",
                        to="calls.call",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tool", models.CharField(max_length=64)),
                ("behaviour", models.CharField(max_length=64)),
                ("rules", toolhub.calls.fields.JSONText()),
                ("values", toolhub.calls.fields.JSONText()),
                ("uses", models.PositiveIntegerField()),
                ("used", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="grants",
                        to="agents.agent",
                    ),
                ),
                (
                    "granted_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="grants",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="grants_made",
                        to="calls.call",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="grant",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="calls",
                to="calls.grant",
            ),
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                (
                    "id",
                    models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False),
                ),
                ("name", models.UUIDField(default=uuid.uuid4)),
                ("key_fingerprint", models.CharField(max_length=64)),
                ("is_paused", models.BooleanField(default=False)),
                (
                    "policy",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="calls.policyversion",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Registration",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("is_enabled", models.BooleanField(default=True)),
                (
                    "version",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="calls.toolversion",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="version",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="calls.toolversion",
            ),
        ),
        migrations.CreateModel(
            name="BatchEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.PositiveIntegerField()),
                ("stage", models.PositiveIntegerField()),
                ("tool_call_id", models.CharField(blank=True, max_length=255)),
                ("tool", models.CharField(blank=True, max_length=100)),
                ("problem", toolhub.calls.fields.JSONText()),
                (
                    "batch",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entries",
                        to="calls.batch",
                    ),
                ),
                (
                    "call",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="calls.call",
                    ),
                ),
            ],
            options={
                "ordering": ["position"],
                "constraints": [
                    models.UniqueConstraint(fields=("batch", "position"), name="entry_place")
                ],
            },
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.PositiveIntegerField()),
                (
                    "decision",
                    models.CharField(
                        choices=[("approve", "Approve"), ("reject", "Reject")], max_length=8
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("groups", toolhub.calls.fields.JSONText()),
                ("lapsed", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField()),
                (
                    "call",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="calls.call",
                    ),
                ),
                (
                    "reviewer",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("call", "seq"), name="decision_place")
                ],
            },
        ),
        migrations.CreateModel(
            name="Payload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.PositiveIntegerField()),
                ("kind", models.CharField(max_length=16)),
                ("size", models.PositiveIntegerField()),
                ("text", models.TextField()),
                ("terms", toolhub.calls.models.calls.Terms(null=True)),
                (
                    "call",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="payloads",
                        to="calls.call",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("call", "seq", "kind"), name="payload_place")
                ],
            },
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("kind", models.CharField(max_length=12)),
                ("value", toolhub.calls.fields.JSONText()),
                ("at", models.DateTimeField()),
                (
                    "call",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="progress",
                        to="calls.call",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("call", "number"), name="progress_place")
                ],
            },
        ),
        migrations.CreateModel(
            name="RequestKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                ("fingerprint", models.CharField(max_length=64)),
                ("target", models.UUIDField()),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.agent",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "key"), name="request_key_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("meter", models.CharField(max_length=64)),
                ("at", models.DateTimeField()),
                ("millionths", models.FloatField()),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.agent",
                    ),
                ),
                (
                    "call",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="calls.call",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["meter", "at"], name="tally_by_meter"),
                    models.Index(fields=["meter", "agent", "at"], name="tally_by_agent"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("call", "meter"), name="tally_once")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["status", "id"], name="call_by_status"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["agent", "id"], name="call_by_agent"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["tool", "id"], name="call_by_tool"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["agent", "status", "id"], name="call_by_agent_status"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["rules", "id"], name="call_by_rules"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(
                    ("finished_at__isnull", False),
                    models.Q(("summed_as", models.F("status")), _negated=True),
                ),
                fields=["finished_at"],
                name="call_unsummed",
            ),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(fields=["reviewer", "call"], name="decision_by_reviewer"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("status", "rejected")),
                fields=["fingerprint"],
                name="call_rejected",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("contradicted", True)), fields=["id"], name="call_contradicted"
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tool_key__gt", "")), fields=("tool_key",), name="call_tool_key"
            ),
        ),
    ]
