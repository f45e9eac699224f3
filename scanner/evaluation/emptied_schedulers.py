"""The blind spots for schedulers that listed several tasks, and now list none.

Those tasks are no longer expected, so nothing else would tell of a deploy that lost its schedule.
"""

from django.db.models import Value

from issues.models import BlindSpot, NoticedFault
from issues.spot_recording import fault_of, record_and_announce, with_team_copies
from issues.spots import Spot, topic_of
from scanner.evaluation.recording import Recorder
from truant.catalog.models import Task
from truant.catalog.policy import load_policy
from truant.judge.times import as_datetime
from truant.runs.models import SchedulerList
from truant.wording import first_few

OWNER = "emptied schedulers"
_NAMED = 3


def review_emptied_schedulers(recorder: Recorder) -> bool:
    """Brings their blind spots and notices up to date. False if there is nothing to review."""
    emptied = SchedulerList.objects.filter(lost__isnull=False)
    on_record = [emptied, *(kind.objects.filter(owner=OWNER) for kind in (BlindSpot, NoticedFault))]
    first, *others = (rows.order_by().values_list(Value(1)) for rows in on_record)
    if not first.union(*others):  # One statement, because an idle worker asks again and again.
        return False
    policy, now = load_policy(), recorder.now
    with recorder.lease.transaction():
        spots, faults = {}, {}
        for row in emptied.select_related("heartbeat__service").order_by("pk"):
            if spot := _spot_of(row):
                limits = policy.for_service(row.heartbeat.service.key)
                spots[spot.topic] = spot
                faults[spot.topic] = fault_of(spot, limits.silent_after, now)
            else:
                emptied.filter(pk=row.pk, listed_at=row.listed_at).update(lost=None)
        told = with_team_copies([*spots.values()], [*faults.values()])
        record_and_announce([*spots.values()], told, OWNER, recorder.pass_token, now)
    return True


def _spot_of(row: SchedulerList) -> Spot | None:
    """None once each lost task is retired, listed again or given a schedule in another way."""
    heartbeat, lost = row.heartbeat, set(row.lost or ())
    unscheduled = Task.objects.filter(
        service=heartbeat.service_id, retired_at=None, schedule="", every=None
    )
    rows = unscheduled.values_list("name", "summary__unlisted_at")
    left_at = {name: at for name, at in rows if at is not None and name in lost}
    if heartbeat.retired_at or not left_at:
        return None
    scheduler = f"{heartbeat.name} of {heartbeat.service.name} ({heartbeat.service.environment})"
    return Spot(
        topic_of("emptied", (heartbeat.pk, row.name)),
        f"The scheduler {scheduler} has lost all its entries, so Truant no longer expects "
        f"{first_few(sorted(left_at), _NAMED, str)}. Restore its schedule or, if you meant it, "
        "retire those tasks.",
        since=as_datetime(min(left_at.values())),
        service_id=heartbeat.service_id,
        owner=OWNER,
        summary=f"the scheduler {scheduler} has lost all its entries",
    )
