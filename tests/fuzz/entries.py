"""Likely values for each key of the config file, which are also the fields of the admin."""

from provisioning.config.sections.registry import SECTIONS
from tests.fuzz.awkward import DIALECTS, DURATIONS, MOMENTS, NAMES, SCHEDULES, ZONES
from truant.judge.thresholds import THRESHOLDS, Unit

_SHORT = [name for name in NAMES if len(name) <= 100]
_TIMES = [moment for moment in MOMENTS if isinstance(moment, str)]
_ADDRESSES = ["a@example.com", "é@example.com", "a@пример.рф", '"a,b"@example.com', "a@[::1]"]
_ADDRESSES += [
    "x" * 300 + "@example.com",
    "A <a@example.com>",
    '"\x01"@example.com',
    "İ@example.com",
]
_BY_UNIT = {Unit.DURATION: DURATIONS[2:5], Unit.COUNT: [1, 999_999], Unit.FLAG: [True, False]}
_BY_UNIT[Unit.ASSERTIONS] = [["rows >= 1000", "duration < 20m"], "é != 1e99", [], ["rows"]]
# Truant contacts or opens what these name, so they are never generated.
CONTACTED = {"url", "completion_url", "ca_file"}
_POOLS = {
    **{name: _BY_UNIT[threshold.unit] for name, threshold in THRESHOLDS.items()},
    **dict.fromkeys(["every", "duration", "cooldown", "remind_every", "timeout"], DURATIONS[:5]),
    "after": DURATIONS[:5],
    "sso_groups": [{"admins": "leads"}, {"viewers": ["a", "é"]}, {"owners": "x"}],
    **dict.fromkeys(["start", "end", "date"], _TIMES),
    **dict.fromkeys(["enabled", "scheduler", "notices", "output", "recoveries"], (True, False)),
    "inherits": (True, False),
    **dict.fromkeys(["severity", "min_severity"], ("info", "critical")),
    **dict.fromkeys(["service", "environment", "task"], ("*", "shop", "production", *_SHORT[:9])),
    **dict.fromkeys(["service_label", "environment_label", "task_label"], ("a", "__name__", "é")),
    "schedule": SCHEDULES,
    "objective": ["99%", "100%", "0%", "99.9999999%", "٩٩%", 0.99],
    "timezone": ZONES,
    "dialect": DIALECTS,
    "at": ["0:00", "23:59:59", "24:00", "٠٨:٠٠"],
    "to": _ADDRESSES,
    "kind": [""],
    "profile": ["gauges"],
    **dict.fromkeys(["post_only", "manual_resume"], (True, False)),
    "without_keyword": ["url", "ignore", "fail"],
    "slug": ["a", "x" * 100],
    "uuid": ["0" * 32, "f" * 32],
    "runbook": ["https://example.com/é?<a>", "http://[", "javascript:x"],
    "selector": ['a="b"', 'a=~"(x+)+y"', 'a=~"x{99999999999}"', 'a="\\ud800"', 'a=~"' + "(" * 400],
    "headers": [{"A": "b"}, {"A\0": "b"}, {"Content-Type": "x"}],
}
REQUIRED = {
    "defaults": {},
    "digest": {"to": _ADDRESSES},
    "overrides": {"task": ["*", "*:*", *NAMES[:5]]},
    "connections": {"name": _SHORT, "kind": ["scrape", "prometheus"]},
    "tasks": {"service": _SHORT, "name": NAMES},
    "timestamps": {
        **{"service": _SHORT, "name": NAMES, "connection": ["site"]},
        **{"metric": ["m", 'm{a=~"x{99999999999}"}', 'm{a="\\0"}'], "every": DURATIONS[2:5]},
    },
    "channels": {"name": _SHORT, "kind": ["email"], "to": _ADDRESSES},
    "rules": {"name": _SHORT, "channels": ["hook", ["mail", "chat"]]},
    "maintenance": {"name": _SHORT, "end": _TIMES},
    "teams": {"name": _SHORT, "services": ["*", ["shop", "s*"], *_SHORT[:9]]},
    "cost_centers": {"old": _SHORT, "new": _SHORT, "date": _TIMES},
}


def optional_keys(name):
    [keys] = [section.keys for section in SECTIONS if section.name == name]
    return {key: pool_for(key) for key in keys if key not in {*CONTACTED, *REQUIRED[name]}}


def pool_for(key):
    return _POOLS.get(key, _SHORT)


def fixed_urls(name, url):
    urls = {"connections": {"url": url}, "tasks": {"completion_url": f"{url}/{{run_id}}"}}
    return urls.get(name, {})
