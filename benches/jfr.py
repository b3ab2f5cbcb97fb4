"""Java Flight Recorder files, beside the JDK's `jfr`."""

from pathlib import Path

from timing import against, heading, race, row, run_once, sized

ORDERS = 900_000
SAMPLES = "ExecutionSample,NativeMethodSample,ObjectAlloc*,JavaMonitorEnter,ThreadPark"


def record() -> None:
    """The JDK's `profile` settings, and an event for nearly each allocation, so that a short run fills 100 MB."""
    if Path("orders-long.jfr").exists():
        return
    events = ",".join(f"jdk.ObjectAllocation{kind}TLAB#enabled=true" for kind in ("InNew", "Outside"))
    recording = f"-XX:StartFlightRecording=settings=profile,{events},maxsize=1g,filename=orders.jfr"
    program = Path(__file__).resolve().with_name("Orders.java")
    run_once(f"java -XX:TLABSize=2k -XX:-ResizeTLAB '{recording}' {program} {ORDERS}")
    run_once(f"gzip -1 --keep --force orders.jfr && cat {'orders.jfr ' * 10} >orders-long.jfr")


def fold(trace: str) -> str:
    """Nearly all samples are of this event, so each stack is read."""
    return f"stackmill fold {trace} --event alloc-tlab -o /dev/null"


def jfr() -> None:
    record()
    heading("Recording", "`fold`", "`jfr print`", "`jfr summary`, which reads no stack")
    peers = [f"jfr print --stack-depth 64 --events '{SAMPLES}' orders.jfr", "jfr summary orders.jfr"]
    ours, printed, summary = race([fold("orders.jfr"), *peers], ["orders.jfr"])
    row(sized("orders.jfr"), ours, against(ours, printed), against(ours, summary))
    heading("Recording", "`fold`")
    for trace in ("orders.jfr.gz", "orders-long.jfr"):
        row(sized(trace), *race([fold(trace)], [trace]))
    row("orders-long.jfr from a pipe", *race([f"cat orders-long.jfr | {fold('-')}"]))
