"""What Novu's own records say became of a trigger."""

from typing import Any

from tidings.providers.vendor import objects_at, text_at

Records = list[dict[str, Any]]

_NOT_SENT = ("failed", "canceled", "skipped", "merged")


def has_ended(notifications: Records) -> bool:
    jobs = _sending_jobs(notifications)
    return bool(jobs) and all(text_at(job, "status") in ("completed", *_NOT_SENT) for job in jobs)


def failure(notifications: Records, messages: Records) -> str | None:
    """Why the person did not get our text, or None if Novu's provider took it."""
    for message in messages:
        if text_at(message, "status") in ("error", "warning"):
            return f"Novu could not send it: {text_at(message, 'errorText') or text_at(message, 'errorId')}"
        if _is_blank(message):
            return "Novu rendered it blank; run `tidings novu bootstrap` to check the workflow"
    jobs = _sending_jobs(notifications)
    steps = [step for job in jobs for step in objects_at(job, "executionDetails")]
    # Novu also calls a job failed whose provider took the message and gave no id.
    if any(text_at(step, "detail").casefold() == "message sent" for step in steps):
        return None
    reasons = [text_at(step, "detail") for step in steps if text_at(step, "status").casefold() == "failed"]
    ends = [f"its job ended {status}" for job in jobs if (status := text_at(job, "status")) in _NOT_SENT]
    return f"Novu could not send it: {(reasons or ends)[-1]}" if reasons or ends else None


def _is_blank(message: dict[str, Any]) -> bool:
    """Null only means that Novu does not store content. On WhatsApp the approved template is sent in its place."""
    content = message.get("content")
    return isinstance(content, str) and not content.strip() and not text_at(message, "phone").startswith("whatsapp:")


def _sending_jobs(notifications: Records) -> Records:
    jobs = (job for notification in notifications for job in objects_at(notification, "jobs"))
    return [job for job in jobs if text_at(job, "type") != "trigger"]
