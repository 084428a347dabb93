"""The features of an export that the server implements. Field names are Dify's."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

from pydantic import ValidationError

from chatloom.dsl.export import Export
from chatloom.dsl.inputs import Input, check_inputs
from chatloom.dsl.section import Section, Switch
from chatloom.errors import ExportError, InputError
from chatloom.settings import describe
from chatloom.values import File

_METHODS = ["local_file", "remote_url"]


class ImageUpload(Switch):
    number_limits: int = 3
    detail: str = "high"
    transfer_methods: list[str] = _METHODS


class FileUpload(Switch):
    allowed_file_types: list[str] = []
    allowed_file_extensions: list[str] = []
    allowed_file_upload_methods: list[str] = _METHODS
    number_limits: int = 3
    image: ImageUpload = ImageUpload()

    def normalized(self) -> "FileUpload":
        """Older exports could only allow images, and say so under `image`."""
        if "enabled" in self.model_fields_set or not self.image.enabled:
            return self
        return FileUpload(
            enabled=True,
            allowed_file_types=["image"],
            allowed_file_upload_methods=self.image.transfer_methods,
            number_limits=self.image.number_limits,
            image=self.image,
        )

    def check_request(self, methods: Sequence[str]) -> None:
        """The checks that can be made before any file is fetched."""
        if 0 < self.number_limits < len(methods):
            raise InputError(f"`files` has {len(methods)} files, but this app takes {self.number_limits}.")
        allowed = self.allowed_file_upload_methods or _METHODS
        if not set(methods).issubset(allowed):
            raise InputError(f"This app takes files only by {' or '.join(allowed)}.")

    def check_files(self, files: Sequence[File]) -> None:
        check_inputs([self.as_input()], {"files": list(files)})

    def as_input(self) -> Input:
        return Input(
            variable="files",
            type="file-list",
            allowed_file_types=self.allowed_file_types,
            allowed_file_extensions=self.allowed_file_extensions,
        )


class PresetResponse(Switch):
    preset_response: str = ""


class _KeywordRules(Section):
    keywords: str = ""
    inputs_config: PresetResponse = PresetResponse()
    outputs_config: PresetResponse = PresetResponse()


class Moderation(Switch):
    type: str = ""
    config: _KeywordRules = _KeywordRules()

    @cached_property
    def keywords(self) -> list[str]:
        lines = self.config.keywords.splitlines() if self.enabled else []
        return [word for line in lines if (word := line.strip().casefold())]

    @property
    def screens_answers(self) -> bool:
        return bool(self.keywords) and self.config.outputs_config.enabled

    def flags(self, text: str) -> bool:
        folded = text.casefold()
        return any(word in folded for word in self.keywords)


class TextToSpeech(Switch):
    voice: str = ""
    language: str = ""
    autoPlay: str = "disabled"


class _AnnotationReply(Switch):
    score_threshold: float = 0.9


class Features(Section):
    opening_statement: str = ""
    suggested_questions: list[str] = []
    suggested_questions_after_answer: Switch = Switch()
    speech_to_text: Switch = Switch()
    text_to_speech: TextToSpeech = TextToSpeech()
    retriever_resource: Switch = Switch()
    more_like_this: Switch = Switch()
    annotation_reply: _AnnotationReply = _AnnotationReply()
    sensitive_word_avoidance: Moderation = Moderation()
    file_upload: FileUpload = FileUpload()

    @classmethod
    def of(cls, export: Export) -> Self:
        """Raises `ExportError` if the features are invalid or unsupported."""
        try:
            features = cls.model_validate(export.features)
        except ValidationError as error:
            raise ExportError(f"features.{describe(error)}.") from error
        # A workflow has no answer to replace, and Dify does not moderate it either.
        moderation = Moderation() if export.about.mode == "workflow" else features.sensitive_word_avoidance
        if moderation.enabled and moderation.type != "keywords":
            raise ExportError(
                f"its moderation is of type `{moderation.type}`, and only `keywords` can be served. "
                "Change it or turn it off in Dify, and export again."
            )
        changes = {
            "file_upload": features.file_upload.normalized(),
            "sensitive_word_avoidance": moderation,
        }
        return features.model_copy(update=changes)
