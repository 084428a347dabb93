"""Loads each local model once in a process, behind llama.cpp's server on a keyed loopback port."""

import asyncio
import os
import secrets
import sys
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal

from chatloom.errors import SetupError
from chatloom.models.client import HttpClient
from chatloom.models.endpoint import Endpoint
from chatloom.models.extras import require
from chatloom.models.providers import LOCAL, Provider
from chatloom.models.settings import ProviderSettings

Task = Literal["chat", "embed", "rerank"]

DEFAULTS: dict[Task, str] = {
    "chat": "Qwen/Qwen2.5-1.5B-Instruct-GGUF/qwen2.5-1.5b-instruct-q4_k_m.gguf",
    "embed": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "rerank": "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
}
FALLBACK_CHAT = "HuggingFaceTB/SmolLM2-360M-Instruct"

_LLAMA_CPP = Provider(
    takes="top_k min_p seed frequency_penalty presence_penalty repetition_penalty chat_template_kwargs",
    renames={"repetition_penalty": "repeat_penalty"},
)
# Calls queue for one engine, and a CPU reads a long prompt slowly.
_LONGEST_WAIT = 3600
_PROMPT_CACHE_MIB = 1024


@dataclass(frozen=True, slots=True)
class Engine:
    source: str
    url: str
    key: str
    server: object
    """Held because the server stops when it is garbage-collected."""

    def endpoint(self, client: HttpClient) -> Endpoint:
        settings = ProviderSettings(
            base_url=self.url,
            api_key=self.key,
            # llama.cpp closes the connection after a stream without announcing it.
            headers={"Connection": "close"},
            first_byte_timeout=_LONGEST_WAIT,
            retries=0,
        )
        return Endpoint(LOCAL, _LLAMA_CPP, settings, client)


_engines: dict[tuple[Task, str, int], Future[Engine]] = {}
_lock = threading.Lock()


async def load(task: Task, source: str, window: int) -> Engine:
    """An empty `source` is the task's default. A load that failed is tried again by the next caller."""
    key = task, source, window
    with _lock:
        future = _engines.get(key)
        if future is None or (future.done() and future.exception()):
            future = _engines[key] = Future()
            # Running from the start, so that one caller's cancellation does not cancel it for the others.
            future.set_running_or_notify_cancel()
            # A daemon, so that Ctrl-C does not wait for a download.
            threading.Thread(target=_load_into, args=(future, *key), daemon=True).start()
    return await asyncio.wrap_future(future)


def _load_into(future: Future[Engine], task: Task, source: str, window: int) -> None:
    try:
        future.set_result(_start(task, source, window))
    except Exception as error:
        future.set_exception(error)


def _start(task: Task, source: str, window: int) -> Engine:
    require("local", "xllamacpp", "gguf", "huggingface_hub", "numpy")
    import xllamacpp

    source, path = _find(task, source)
    key = secrets.token_urlsafe()
    options = xllamacpp.CommonParams()
    options.model.path = path
    options.hostnames = ["127.0.0.1"]
    options.api_keys = [key]
    options.ui = False
    options.verbosity = -1
    options.warmup = False
    options.n_ctx = window
    options.cache_ram_mib = _PROMPT_CACHE_MIB if task == "chat" else 0
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = _threads()
    if task == "chat":
        options.n_batch = options.n_ubatch = 256  # cancellation is noticed only between batches
        # Otherwise a conversation with a similar prefix overwrites the last one's cache instead of saving it.
        options.slot_prompt_similarity = 0
    else:
        options.embedding = True
        options.n_batch = options.n_ubatch = window
    if task == "rerank":
        options.pooling_type = xllamacpp.llama_pooling_type.LLAMA_POOLING_TYPE_RANK
    try:
        server = xllamacpp.Server(options)
    except RuntimeError:
        raise SetupError(
            f"The local model {path} could not be loaded. The file is damaged, "
            f"is not a model that can {task}, or needs more memory than there is."
        ) from None
    return Engine(source, server.listening_address, key, server)


def _find(task: Task, source: str) -> tuple[str, str]:
    from chatloom.models.local.weights import DownloadError, find

    try:
        return source or DEFAULTS[task], str(find(source or DEFAULTS[task]))
    except DownloadError as error:
        if source or task != "chat":
            raise
        print(
            f"The default local model, {error.repository}, could not be downloaded ({error.reason}). "
            f"Using {FALLBACK_CHAT}, which is weaker and does not speak Chinese. "
            "HF_ENDPOINT names a mirror of huggingface.co.",
            file=sys.stderr,
        )
        return FALLBACK_CHAT, str(find(FALLBACK_CHAT))


def _threads() -> int:
    """Half the CPUs: the threads spin while they wait for each other, so they must not compete."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(count // 2, 8))
