"""Puts a cron schedule into words, for jobs that nothing else tells apart."""

import re

from provisioning.importers.shell.naming.words import slug_of

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")


def schedule_words(schedule: str) -> list[list[str]]:
    """How often a job runs, on which days, at what time, and at which minutes."""
    fields = schedule.lower().split()
    if len(fields) != 5:
        return [[slug_of(schedule)], [], [], []]
    minute, hour, day, month, weekday = fields
    weekday = re.sub(r"(?<![/\d])[0-7](?!\d)", lambda number: WEEKDAYS[int(number[0])], weekday)
    if month != "*" or day != "*":
        often = "monthly" if month == "*" else "yearly" if month.isalnum() else ""
        often *= day.isdecimal()
    elif weekday != "*":
        named = {"mon-fri": "weekdays", "sat,sun": "weekends", "sun,sat": "weekends"}
        often = "weekly" if weekday in WEEKDAYS else named.get(weekday, "")
    elif step := re.fullmatch(r"\*(?:/(\d+))?", minute):
        often = f"every-{step[1] or 1}m"
    elif step := re.fullmatch(r"\*/(\d+)", hour):
        often = f"every-{step[1]}h"
    else:
        often = "daily" if hour.isdecimal() else "hourly" if hour == "*" else ""
    days = [slug_of(weekday), f"day-{slug_of(day)}" * (day != "*"), f"month-{slug_of(month)}"]
    if minute.isdecimal() and hour.isdecimal():
        time = f"{hour:0>2}{minute:0>2}"
    else:
        time = f"{slug_of(hour)}h" if hour != "*" else f"at-{slug_of(minute)}"
    return [[often], days[: 2 + (month != "*")], [time], [f"at-{slug_of(minute)}"]]
