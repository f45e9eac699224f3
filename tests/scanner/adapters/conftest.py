from tests.scanner.gauges.conftest import store, watch  # noqa: F401
