"""Adds to a runtime what the `digit` settings ask for."""

from tidings.digit import pulling
from tidings.pipeline.runtime import Runtime


def install(runtime: Runtime) -> None:
    pulling.install(runtime)
