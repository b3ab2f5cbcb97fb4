"""Runs gdb on a small terminal, types the arguments at its prompts, and prints what the terminal shows."""

import os
import pty
import sys

COMMANDS = ["set width 64", "set height 14", "break ready", "run", *sys.argv[1:], "kill", "quit"]

pid, terminal = pty.fork()
if pid == 0:
    os.execlp("gdb", "gdb", "-nx", "-q", "--args", "./atlas", "wait")
shown = b""
while COMMANDS:
    shown += os.read(terminal, 4096)
    if shown.endswith(b"(gdb) "):
        answer = COMMANDS.pop(0)
    elif shown.endswith(b"paging--"):
        answer = ""
    elif shown.endswith(b"(y or n) "):
        answer = "y"
    else:
        continue
    os.write(terminal, f"{answer}\n".encode())
sys.stdout.buffer.write(shown)
os.waitpid(pid, 0)
