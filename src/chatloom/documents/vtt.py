"""WebVTT subtitles as a transcript in Dify's layout: a line for each turn of a speaker."""

import html
import re
from itertools import groupby

from chatloom.documents import text

_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?\s([^<>]*+)>")
_TAG = re.compile(r"<[^<>]*+>")


def read(data: bytes) -> str:
    cues = []
    for block in re.split(r"\n[ \t]*+\n", text.read(data)):
        if speech := block.partition("-->")[2].partition("\n")[2].strip():
            voice = _VOICE.search(speech)
            cues.append(
                (voice[1].strip() if voice else "", " ".join(html.unescape(_TAG.sub("", speech)).split()))
            )
    lines = []
    for speaker, turn in groupby(cues, lambda cue: cue[0]):
        speeches = [speech for _, speech in turn]
        lines += [f'{speaker} "{" ".join(speeches)}"'] if speaker else speeches
    return "\n".join(lines)
