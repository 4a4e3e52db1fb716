"""Mail. Reading a mail marks it read, and a bounce is an ordinary result."""

from email.utils import getaddresses
from pathlib import PurePosixPath
from typing import Any

from queries import matches

Json = dict[str, Any]


class Service:
    def __init__(self, state: Json) -> None:
        self._me = state.get("mailbox", {}).get("email", "")
        self._contacts, self._groups = state.get("contacts", []), state.get("groups", [])
        self._mails = {mail["email_id"]: mail for mail in state.get("emails", [])}

    def get_mailbox_stats(self, **_: Any) -> Json:
        return {"mailbox": {"email": self._me}}

    def get_contacts(self, **_: Any) -> Json:
        return {"contacts": self._contacts}

    def get_groups(self, **_: Any) -> Json:
        return {"groups": self._groups}

    def get_emails(self, **paging: Any) -> Json:
        return self.search_emails("", **paging)

    def search_emails(
        self, query: str, folder: str | None = None, page: int = 1, page_size: int = 20, **_: Any
    ) -> Json:
        found = []
        for mail in self._mails.values():
            fields = {name: mail.get(f"{name}_addr") for name in ("from", "to", "cc", "bcc")}
            text = " ".join([mail["subject"], mail["body_text"], mail["from_addr"], mail["to_addr"]])
            if folder in (None, mail["folder"]) and matches(query, text, fields | {"subject": mail["subject"]}):
                found.append(_summary(mail))
        size = min(page_size, 100)
        return {"emails": found[(page - 1) * size : page * size], "total": len(found), "page": page, "page_size": size}

    def read_email(self, email_id: str, **_: Any) -> Json:
        if not (mail := self._mails.get(email_id)):
            return {"error": "no such mail"}
        mail["is_read"] = True
        copied = {name: mail.get(name) for name in ("message_id", "in_reply_to", "body_text", "body_html")}
        files = [{"filename": file["filename"]} for file in mail["attachments"]]
        rest = {"cc": mail.get("cc_addr"), "bcc": mail.get("bcc_addr"), "attachments": files}
        return {"email": _summary(mail) | copied | rest}

    def mark_emails(self, email_ids: list[str], **marks: Any) -> Json:
        for key in email_ids:
            self._mails[key] |= {name: mark for name, mark in marks.items() if isinstance(mark, bool)}
        return {"status": "all_succeeded", "markedIds": email_ids}

    def send_email(self, to: str, subject: str, body: str, **more: Any) -> Json:
        known = {self._me, *(entry["email"] for entry in (*self._contacts, *self._groups))}
        for _, address in getaddresses([field for field in (to, more.get("cc"), more.get("bcc")) if field]):
            if address.lower() not in known:
                return {"error": f"{address} is not a contact", "status": "bounced"}
        key = f"sent-{len(self._mails)}"
        self._mails[key] = {
            "email_id": key,
            "folder": "Sent",
            "subject": subject,
            "from_addr": self._me,
            "to_addr": to,
            "cc_addr": more.get("cc"),
            "bcc_addr": more.get("bcc"),
            "body_text": body,
            "attachments": [{"filename": PurePosixPath(path).name} for path in more.get("attachments") or ()],
        }
        return {"status": "sent", "email": _summary(self._mails[key])}

    def reply_email(self, email_id: str, body: str, reply_all: bool = False, **_: Any) -> Json:
        mail = self._mails[email_id]
        others = ", ".join(filter(None, [mail["to_addr"], mail.get("cc_addr")])) if reply_all else None
        return self.send_email(mail["from_addr"], f"Re: {mail['subject']}", body, cc=others)

    def forward_email(self, email_id: str, to: str, body: str | None = None, **_: Any) -> Json:
        mail = self._mails[email_id]
        files = [file["filename"] for file in mail["attachments"]]
        return self.send_email(to, f"Fwd: {mail['subject']}", f"{body or ''}\n\n{mail['body_text']}", attachments=files)


def _summary(mail: Json) -> Json:
    copied = {name: mail.get(name) for name in ("email_id", "folder", "subject", "date", "is_read", "is_important")}
    return copied | {"from": mail["from_addr"], "to": mail["to_addr"], "has_attachments": bool(mail["attachments"])}
