"""Mono's logs, beside mprof-report."""

from timing import against, heading, race, row, sized


def mono() -> None:
    heading("Log", "`report`", "mprof-report", "`fold`")
    for log in ("calls.mlpd", "calls-long.mlpd"):
        commands = [f"stackmill report {log}", f"mprof-report {log}", f"stackmill fold {log} -o /dev/null"]
        ours, peer, folded = race(commands, [log])
        row(sized(log), ours, against(ours, peer), folded)
