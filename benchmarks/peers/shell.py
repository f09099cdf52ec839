"""A whole command, from the start of its process to the end."""

import subprocess


def command(problem):
    def call():
        words = problem.commands[problem.contender]
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr[-250:])

    return call, None
