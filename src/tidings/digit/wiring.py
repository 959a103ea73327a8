"""Adds to a runtime what the `digit` settings ask for."""

from tidings.digit.asking import Asker
from tidings.digit.client import DigitClient
from tidings.digit.mdms import pulling
from tidings.digit.traffic.enriching import Enricher
from tidings.digit.traffic.preferences import DigitPreferences
from tidings.digit.traffic.users import UserDirectory
from tidings.digit.wire import COARSE_SOURCE, PGR_SOURCE, RENDERED_SOURCE
from tidings.pipeline.runtime import Runtime


def install(runtime: Runtime) -> None:
    settings = runtime.settings.digit
    asker = Asker(DigitClient.of(runtime), runtime.clock)
    enricher = Enricher(runtime, asker)
    runtime.enrichers |= {
        PGR_SOURCE: enricher.transition,
        COARSE_SOURCE: enricher.transition,
        RENDERED_SOURCE: enricher.rendered,
    }
    # Without an identity, the user service's address is there only to check employees' tokens.
    if settings.base_of("user") and not settings.lacks_identity:
        runtime.directory = UserDirectory(asker, runtime.directory)
    if settings.preferences.enabled:
        runtime.preferences = DigitPreferences(asker, runtime.preferences)
    pulling.install(runtime)
