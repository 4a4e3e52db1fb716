"""A saved mail, whose parts declare their own encodings."""

from email import message_from_bytes, policy

from stopgo.parsers.formats.gaps import Gap, Gaps, words
from stopgo.parsers.formats.html import html_text


def mail_text(data: bytes, name: str, gaps: Gaps) -> str:
    """The headers, then each part that is text."""
    mail = message_from_bytes(data, policy=policy.default)
    texts = []
    for part in mail.walk():
        if part is mail or "from" in part:
            texts.append("".join(f"{key}: {value}\n" for key, value in part.items()))
        kind = part.get_content_type()
        if kind == "text/html":
            texts.append(html_text(part.get_content(), name, gaps))
        elif kind.startswith("text/") and kind != "text/rtf":
            texts.append(part.get_content())
        elif not part.is_multipart() and not (kind.startswith("image/") and "content-id" in part):
            gaps.add(Gap.EMBEDDED, words(part.get_filename() or kind))
    return "\n".join(texts).replace("\r\n", "\n")
