"""Time the verification of the installation that TOOLHUB_* names. `history_generator` fills one."""

import os
import time

import django
import psutil


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "toolhub.settings"
    django.setup()
    from toolhub.calls import proving, verification
    from toolhub.calls.models import Call

    process, sizes = psutil.Process(), []
    started, cpu_before = time.perf_counter(), time.process_time()
    findings = verification.examine([], lambda *_: sizes.append(process.memory_info().rss >> 20))
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_before
    if findings.first_break or not findings.events:
        raise SystemExit(findings.first_break or "The record is empty.")
    print(f"{findings.events:,} events and {findings.checkpoints:,} checkpoints in {seconds:.1f} s")
    print(f"{findings.events / seconds:,.0f} events a second")
    print(f"{findings.events / cpu:,.0f} a second of this process's CPU time")
    print(f"resident: {sizes[len(sizes) // 10]} MiB a tenth of the way in, {max(sizes)} at most")

    oldest = Call.objects.earliest("id").id
    started = time.perf_counter()
    receipt = proving.receipt_text(proving.receipt_for(oldest))
    milliseconds = (time.perf_counter() - started) * 1000
    print(f"the oldest call's receipt: {len(receipt.encode()):,} bytes in {milliseconds:.0f} ms")


if __name__ == "__main__":
    main()
