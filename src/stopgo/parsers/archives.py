"""Reads zip files, including XLSX and DOCX, with limits on their size."""

import io
import stat
import zipfile

from stopgo.core.errors import Unclear, did_you_mean
from stopgo.parsers.untrusted import MOST_BYTES, at_most, parsing, quoted

MOST_MEMBERS = 5_000
MOST_UNPACKED = 128 << 20
MOST_RATIO = 200
MOST_TAGS = 3_000_000
_ANY_RATIO_BELOW = 4 << 20
_NAME = "the zip file"


def zip_members(data: bytes) -> dict[str, int]:
    """The files in a zip, each with its unpacked size. Folders are left out."""
    with parsing(_NAME, "a zip"):
        return {entry.filename: entry.file_size for entry in _opened(data, _NAME).infolist() if not entry.is_dir()}


def zip_member(data: bytes, member: str) -> bytes:
    """The bytes of one file in a zip."""
    with parsing(_NAME, "a zip"):
        archive = _opened(data, _NAME)
        files = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
        if (entry := files.get(member.replace("\\", "/"))) is None:
            raise Unclear(f"The zip file has no member {quoted(member)}.{did_you_mean(member, files)}")
        return _read(archive, entry)


def office_package(data: bytes, name: str) -> io.BytesIO:
    """Returns a checked, uncompressed copy, because the Office libraries unpack a member whatever its size."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unclear(f"{quoted(name)} has a password or is in an old Office format. Save it again without.")
    archive = _opened(data, name)
    copy = io.BytesIO()
    tags = 0
    with zipfile.ZipFile(copy, "w") as plain:
        for entry in archive.infolist():
            part = _read(archive, entry)
            if b"<!DOCTYPE" in part and entry.filename.endswith((".xml", ".rels")):
                raise Unclear(f"{quoted(name)} declares XML entities, which no Office file does.")
            tags += part.count(b"<")
            at_most(tags, MOST_TAGS, "XML tags", name)
            plain.writestr(entry.filename, part)
    return copy


def _opened(data: bytes, name: str) -> zipfile.ZipFile:
    at_most(len(data), MOST_BYTES, "bytes", name)
    # Each directory entry starts with these bytes. Counting them refuses a huge directory before it is parsed.
    at_most(data.count(b"PK\x01\x02"), MOST_MEMBERS, "members", name)
    archive = zipfile.ZipFile(io.BytesIO(data))
    if data.startswith(b"PK\x03\x04") and all(entry.header_offset for entry in archive.infolist()):
        raise Unclear(f"{quoted(name)} holds files that its directory does not list. It may be two zips joined.")
    seen = set()
    for entry in archive.infolist():
        entry.filename = entry.filename.replace("\\", "/")  # As some programs on Windows write a folder.
        if entry.filename in seen:
            raise Unclear(f"{quoted(name)} holds {quoted(entry.filename)} twice.")
        seen.add(entry.filename)
    unpacked = sum(entry.file_size for entry in archive.infolist())
    at_most(unpacked, MOST_UNPACKED, "bytes when unpacked", name)
    if unpacked > _ANY_RATIO_BELOW:
        at_most(unpacked // len(data), MOST_RATIO, "unpacked bytes for each packed byte", name)
    return archive


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.flag_bits & 1:
        raise Unclear(f"The member {quoted(entry.filename)} has a password.")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise Unclear(f"The member {quoted(entry.filename)} is a link to a file, and not the file.")
    # For other compression methods, zipfile does not limit how much it unpacks at once.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unclear(f"The member {quoted(entry.filename)} is packed by a method other than deflate.")
    with archive.open(entry) as stream:
        part = stream.read(entry.file_size + 1)
    if len(part) != entry.file_size:
        raise Unclear(f"The member {quoted(entry.filename)} is not of the size that it declares.")
    return part
