"""An email, or a web page saved as one: its subject, its correspondents and its body."""

import email.header
import email.policy
from collections.abc import Iterable, Mapping
from email.message import EmailMessage

from chatloom.decoding import decode
from chatloom.documents import html, markdown, text
from chatloom.documents.limits import UnreadableError
from chatloom.documents.omissions import leave_out

HEADERS = ("From", "To", "Cc", "Bcc", "Date")


def read(data: bytes) -> str:
    try:
        return _read(data)
    # `email` raises these on a bad header
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnreadableError("not a valid email: one of its headers is damaged") from error


def write(headers: Mapping[str, str], attachments: Iterable[str], body: str) -> str:
    lines = [f"{name}: {headers[name]}" for name in HEADERS if headers.get(name)]
    for name in attachments:
        lines.append(f"Attachment: {name}")
        leave_out("attachments", name)
    return markdown.join([markdown.heading(1, headers.get("Subject", "")), "\n".join(lines), body.strip()])


def _read(data: bytes) -> str:
    # If an editor saved the message again, the charsets that its parts declare are no longer right.
    is_resaved = data.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf")) or b"\0" in data[:2]
    source = text.read(data).encode() if is_resaved else data
    message = email.message_from_bytes(source.lstrip(), policy=email.policy.default)
    bodies, attachments = [], []
    for part in _parts(message):
        if part.get_content_type() in ("text/plain", "text/html") and not part.is_attachment():
            is_raw = part.get("Content-Transfer-Encoding", "").lower() not in ("base64", "quoted-printable")
            bodies.append(_body(part, "utf-8" if is_resaved and is_raw else part.get_content_charset()))
        elif part.get_content_type() == "message/rfc822" and not part.is_attachment():
            bodies.append(_read(part.get_content().as_bytes()))
        else:
            attachments.append(part.get_filename() or part.get_content_type())
    headers = {name: _header(message, name) for name in ("Subject", *HEADERS)}
    return write(headers, attachments, markdown.join(bodies))


def _parts(part: EmailMessage) -> list[EmailMessage]:
    """The leaf parts. Among alternatives HTML is chosen: only it shows tables and struck-out text."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        return [part]
    groups = [_parts(inner) for inner in part.iter_parts() if isinstance(inner, EmailMessage)]
    if part.get_content_subtype() == "alternative" and groups:
        return max(groups, key=lambda group: any(p.get_content_type() == "text/html" for p in group))
    return [inner for group in groups for inner in group]


def _body(part: EmailMessage, charset: str | None) -> str:
    payload, is_html = part.get_payload(decode=True), part.get_content_subtype() == "html"
    # Mail programs declare ASCII by default, whatever the body holds.
    charset = None if charset == "us-ascii" else charset
    body = text.read(payload, charset, is_markup=is_html) if isinstance(payload, bytes) else ""
    return html.convert(body) if is_html else body.strip()


def _header(message: EmailMessage, name: str) -> str:
    if "\ufffd" not in (parsed := str(message[name] or "")):
        return parsed
    # `email` trusts an encoded word's charset too literally, and reads other non-ASCII bytes as UTF-8.
    raw = next(value for key, value in message.raw_items() if key.lower() == name.lower())
    if raw.isascii():
        return decoded_header(raw)
    return decode(raw.encode(errors="surrogateescape"), message.get_content_charset()).text


def decoded_header(raw: str) -> str:
    words = email.header.decode_header(raw)
    return "".join(word if isinstance(word, str) else decode(word, label).text for word, label in words)
