from tidings.pipeline.runtime import Runtime


def install(runtime: Runtime) -> None:
    pass
