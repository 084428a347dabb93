"""Outlook's .msg files, written in the same layout as other mail."""

from email.utils import format_datetime

from oxmsg import Message

from chatloom.documents import html, mail, text
from chatloom.documents.archive import damaged
from chatloom.documents.limits import UnreadableError
from chatloom.documents.omissions import leave_out

# Property ids, from [MS-OXPROPS].
_RECIPIENT_TYPE, _HTML, _RTF = 0x0C15, 0x1013, 0x1009
_ROLES = {1: "To", 2: "Cc", 3: "Bcc"}


def read(data: bytes) -> str:
    try:
        return _read(Message.load(data))
    except UnreadableError:
        raise
    except Exception as error:  # oxmsg raises arbitrary errors on a damaged stream
        raise damaged("Outlook", data) from error


def _read(message: Message) -> str:
    headers = {"Subject": message.subject, "From": mail.decoded_header(message.sender or "")}
    headers["Date"] = format_datetime(message.sent_date) if message.sent_date else ""
    for recipient in message.recipients:
        role = _ROLES.get(recipient.properties.int_prop_value(_RECIPIENT_TYPE) or 0, "To")
        name, address = recipient.name, recipient.email_address
        shown = f"{name} <{address}>" if name and address and address not in name else name or address
        headers[role] = f"{headers[role]}, {shown}" if role in headers else shown
    if page := message.properties.binary_prop_value(_HTML):
        body = html.convert(text.read(page, message.properties.body_encoding, is_markup=True))
    else:
        body = html.convert(message.html_body) if message.html_body else message.body or ""
    if not body and message.properties.binary_prop_value(_RTF):
        leave_out("a body that is kept only as rich text. Save the message as .eml")
    names = [attachment.file_name or "unnamed" for attachment in message.attachments]
    return mail.write(headers, names, body.replace("\r\n", "\n"))
