from scanner.source import Reading, Scope


def read_gauges(scope: Scope) -> Reading:
    return Reading("gauges")
