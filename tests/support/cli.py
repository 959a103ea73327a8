"""Runs the `tidings` command in this process, as a shell would in a folder."""

import contextlib
import json
import logging
import sys
from dataclasses import dataclass

from typer.testing import CliRunner

from tidings.cli import main


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        """The objects that `--json` printed."""
        return [json.loads(line) for line in self.stdout.splitlines()]

    def ok(self):
        assert self.code == 0, self.output
        return self


def run(folder, *arguments, stdin=None, env=None):
    """An error that would reach a user as a traceback is raised."""
    code = 0
    with (
        contextlib.chdir(folder),
        _logging_put_back(),
        CliRunner().isolation(input=stdin, env={"COLUMNS": "200", **(env or {})}) as (stdout, stderr, _),
    ):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as end:
            code = end.code or 0
        sys.stdout.flush()
        sys.stderr.flush()
        return Ran(code, stdout.getvalue().decode(), stderr.getvalue().decode())


class Shell:
    """`tidings = Shell(tmp_path)`, then `tidings("log", "--json").ok().json`."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, **options):
        return run(self.folder, *arguments, **options)

    def write(self, name, content):
        """Text and bytes are written as they are, and anything else as JSON, which is YAML too. Returns the name."""
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1, ensure_ascii=False)
        (self.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return name


@contextlib.contextmanager
def _logging_put_back():
    root, ours = logging.getLogger(), logging.getLogger("tidings")
    handlers, root_level, our_level = root.handlers[:], root.level, ours.level
    try:
        yield
    finally:
        root.handlers = handlers
        root.setLevel(root_level)
        ours.setLevel(our_level)
        logging.captureWarnings(False)
