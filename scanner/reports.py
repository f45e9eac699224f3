from scanner.source import Reading, Scope


def read_reports(scope: Scope) -> Reading:
    return Reading("reports")
