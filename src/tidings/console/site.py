from fastapi import FastAPI

from tidings.pipeline.runtime import Runtime


def install(app: FastAPI, runtime: Runtime) -> None:
    pass


def first_run_link(runtime: Runtime, base_url: str) -> str | None:
    return None
