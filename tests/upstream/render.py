"""Turns a script into one API's frames, and into the body of the same reply unstreamed."""

import json

from tests.upstream.script import End, Fail, Part, Reasoning, Refusal, Stop, Text, Tool, Usage

DONE = b"data: [DONE]\n\n"


def frame(data, event=None):
    """One SSE frame; the event name defaults to the data's type."""
    event = event or data.get("type")
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return ((f"event: {event}\n" if event else "") + f"data: {text}\n\n").encode()


def render(api, *steps, request=None, serial=1):
    """Frames and controls, in order."""
    return RENDERERS[api](steps, request or {"stream_options": {"include_usage": True}}, serial).out


def _logprobs(token):
    entry = {"token": token, "logprob": -0.5, "bytes": list(token.encode())}
    return [{**entry, "top_logprobs": [entry]}]


def _url_citation(title):
    return {"url": "https://example.com/", "title": title, "start_index": 0, "end_index": 1}


class Renderer:
    def __init__(self, steps, request, serial):
        self.request, self.serial, self.out = request, serial, []
        self.model = request.get("model", "fake")
        self.usage = next((step for step in steps if isinstance(step, Usage)), Usage())
        natural = "tool" if any(isinstance(step, Tool) for step in steps) else "stop"
        self.reason = next((step.reason for step in steps if isinstance(step, Stop)), natural)
        self.parts, self.started = [], False
        for step in steps:
            if isinstance(step, Part):
                self.begin()
                self.part(step)
            elif not isinstance(step, Usage | Stop):
                self.control(step)
        self.begin()
        self.body = self.finish()

    def begin(self):
        if not self.started:
            self.started = True
            self.start()

    def control(self, step):
        if isinstance(step, Fail):
            self.fail(step)
            self.out.append(End())
        else:
            self.out.append(step)

    def chunks(self, part):
        for chunk in part.chunks:
            if isinstance(chunk, str):
                yield chunk
            else:
                self.control(chunk)

    def call_id(self, tool, prefix):
        return tool.id or f"{prefix}_{self.serial}_{len(self.parts)}"


class Chat(Renderer):
    def head(self, kind):
        return {"id": f"chatcmpl-{self.serial}", "object": kind, "created": 1, "model": self.model}

    def send(self, choices, **more):
        self.out.append(frame({**self.head("chat.completion.chunk"), "choices": choices, **more}))

    def delta(self, delta, index=0, **more):
        self.send([{"index": index, "delta": delta, "finish_reason": None, **more}])

    def start(self):
        self.choices = {}
        self.choice(0)

    def choice(self, index):
        if index not in self.choices:
            message = {"role": "assistant", "content": None}
            self.choices[index] = {"index": index, "message": message, "logprobs": None}
            self.delta({"role": "assistant", "content": ""}, index)
        return self.choices[index]

    def part(self, part):
        if isinstance(part, Tool):
            self.tool(part)
        else:
            self.words(part)
        self.parts.append(part)

    def words(self, part):
        name = {Text: "content", Refusal: "refusal", Reasoning: "reasoning_content"}[type(part)]
        index = getattr(part, "choice", 0)
        choice, tokens = self.choice(index), []
        for chunk in self.chunks(part):
            if getattr(part, "logprobs", False):
                tokens += _logprobs(chunk)
                choice["logprobs"] = {"content": tokens}
                self.delta({name: chunk}, index, logprobs={"content": _logprobs(chunk)})
            else:
                self.delta({name: chunk}, index)
        message = choice["message"]
        message[name] = (message.get(name) or "") + part.whole
        if getattr(part, "citation", None):
            notes = [{"type": "url_citation", "url_citation": _url_citation(part.citation)}]
            message["annotations"] = notes
            self.delta({"annotations": notes}, index)

    def tool(self, tool):
        calls = self.choices[0]["message"].setdefault("tool_calls", [])
        index, call = len(calls), {"id": self.call_id(tool, "call"), "type": "function"}
        function = {"name": tool.name, "arguments": ""}
        self.delta({"tool_calls": [{"index": index, **call, "function": function}]})
        for chunk in self.chunks(tool):
            self.delta({"tool_calls": [{"index": index, "function": {"arguments": chunk}}]})
        calls.append({**call, "function": {"name": tool.name, "arguments": tool.whole}})

    def fail(self, fail):
        error = {"message": fail.message, "type": fail.kind, "code": fail.kind}
        self.out.append(frame({"error": error}))

    def counts(self):
        usage = self.usage
        prompt = usage.input + usage.cache_read + usage.cache_write
        details = {"cached_tokens": usage.cache_read}
        if usage.cache_write:
            details["cache_write_tokens"] = usage.cache_write
        return {
            "prompt_tokens": prompt,
            "completion_tokens": usage.output - (usage.reasoning if usage.style == "xai" else 0),
            "total_tokens": prompt + usage.output,
            "prompt_tokens_details": details,
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            **usage.extra,
        }

    def finish(self):
        style, counts = self.usage.style, {"usage": self.counts()}
        reason = {"tool": "tool_calls", "filter": "content_filter"}.get(self.reason, self.reason)
        for index, choice in self.choices.items():
            choice["finish_reason"] = reason
            closing = {"index": index, "delta": {}, "finish_reason": reason}
            closing |= counts if style == "kimi" else {}
            self.send([closing], **(counts if style == "glm" else {}))
        asked = (self.request.get("stream_options") or {}).get("include_usage")
        if asked and style not in ("glm", "none"):
            self.send([], **counts)
        self.out.append(DONE)
        body = {**self.head("chat.completion"), "choices": list(self.choices.values())}
        return body if style == "none" else body | counts


class Messages(Renderer):
    def send(self, kind, **fields):
        self.out.append(frame({"type": kind, **fields}))

    def delta(self, kind, **fields):
        self.send("content_block_delta", index=len(self.parts), delta={"type": kind, **fields})

    def counts(self):
        usage = self.usage
        if usage.style == "none":
            return {}
        counts = {
            "input_tokens": usage.input,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        }
        return {"usage": counts | usage.extra}

    def message(self, **fields):
        head = {"id": f"msg_{self.serial}", "type": "message", "role": "assistant"}
        empty = {"content": [], "stop_reason": None, "stop_sequence": None}
        return {**head, "model": self.model, **empty, **fields}

    def start(self):
        early = self.counts()
        if early:
            early["usage"]["output_tokens"] = 1
        if self.usage.style == "kimi":
            # Kimi learns of its cache hit only at the end.
            early["usage"]["input_tokens"] += self.usage.cache_read
            early["usage"]["cache_read_input_tokens"] = 0
        self.send("message_start", message=self.message(**early))

    def part(self, part):
        fill = {Tool: self.tool, Reasoning: self.thinking}.get(type(part), self.text)
        block = fill(part)
        self.send("content_block_stop", index=len(self.parts))
        self.parts.append(block)

    def open(self, **block):
        self.send("content_block_start", index=len(self.parts), content_block=block)
        return block

    def text(self, part):
        block = self.open(type="text", text="")
        if getattr(part, "citation", None):
            citation = {
                "type": "char_location",
                "cited_text": part.citation,
                "document_index": 0,
                "document_title": None,
                "start_char_index": 0,
                "end_char_index": 1,
            }
            block["citations"] = [citation]
            self.delta("citations_delta", citation=citation)
        for chunk in self.chunks(part):
            self.delta("text_delta", text=chunk)
        return block | {"text": part.whole}

    def thinking(self, part):
        block = self.open(type="thinking", thinking="", signature="")
        for chunk in self.chunks(part):
            self.delta("thinking_delta", thinking=chunk)
        if part.signature:
            self.delta("signature_delta", signature=part.signature)
        return block | {"thinking": part.whole, "signature": part.signature or ""}

    def tool(self, tool):
        block = self.open(type="tool_use", id=self.call_id(tool, "toolu"), name=tool.name, input={})
        for chunk in self.chunks(tool):
            self.delta("input_json_delta", partial_json=chunk)
        try:
            return block | {"input": json.loads(tool.whole)}
        except ValueError:
            return block

    def fail(self, fail):
        self.send("error", error={"type": fail.kind, "message": fail.message})

    def finish(self):
        words = {"stop": "end_turn", "tool": "tool_use", "length": "max_tokens"}
        reason = (words | {"filter": "refusal"}).get(self.reason, self.reason)
        delta = {"stop_reason": reason, "stop_sequence": None}
        self.send("message_delta", delta=delta, **self.counts())
        self.send("message_stop")
        return self.message(content=self.parts, stop_reason=reason, **self.counts())


class Responses(Renderer):
    sequence = 0

    def send(self, kind, **fields):
        data = {"type": f"response.{kind}", "sequence_number": self.sequence, **fields}
        self.out.append(frame(data))
        self.sequence += 1

    def response(self, status, **fields):
        return {
            "id": f"resp_{self.serial}",
            "object": "response",
            "created_at": 1,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "instructions": self.request.get("instructions"),
            "model": self.model,
            "output": list(self.parts),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": None,
            **fields,
        }

    def start(self):
        self.send("created", response=self.response("in_progress"))
        self.send("in_progress", response=self.response("in_progress"))

    def part(self, part):
        fill = {Tool: self.tool, Reasoning: self.reasoning}.get(type(part), self.message)
        item = fill(part)
        self.send("output_item.done", output_index=len(self.parts), item=item)
        self.parts.append(item)

    def open(self, prefix, **fields):
        item = {"id": f"{prefix}_{self.serial}_{len(self.parts)}", **fields}
        self.send("output_item.added", output_index=len(self.parts), item=item)
        return item, {"item_id": item["id"], "output_index": len(self.parts)}

    def message(self, part):
        item, at = self.open(
            "msg", type="message", role="assistant", status="in_progress", content=[]
        )
        at["content_index"] = 0
        content = (self.refusal if isinstance(part, Refusal) else self.text)(part, at)
        self.send("content_part.done", **at, part=content)
        return item | {"status": "completed", "content": [content]}

    def text(self, part, at):
        content = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
        self.send("content_part.added", **at, part=content)
        for chunk in self.chunks(part):
            tokens = _logprobs(chunk) if part.logprobs else []
            content["logprobs"] += tokens
            self.send("output_text.delta", **at, delta=chunk, logprobs=tokens)
        if part.citation:
            note = {"type": "url_citation", **_url_citation(part.citation)}
            content["annotations"].append(note)
            self.send("output_text.annotation.added", **at, annotation_index=0, annotation=note)
        self.send("output_text.done", **at, text=part.whole, logprobs=content["logprobs"])
        return content | {"text": part.whole}

    def refusal(self, part, at):
        self.send("content_part.added", **at, part={"type": "refusal", "refusal": ""})
        for chunk in self.chunks(part):
            self.send("refusal.delta", **at, delta=chunk)
        self.send("refusal.done", **at, refusal=part.whole)
        return {"type": "refusal", "refusal": part.whole}

    def reasoning(self, part):
        item, at = self.open("rs", type="reasoning", summary=[])
        at["summary_index"] = 0
        summary = {"type": "summary_text", "text": part.whole}
        self.send("reasoning_summary_part.added", **at, part=summary | {"text": ""})
        for chunk in self.chunks(part):
            self.send("reasoning_summary_text.delta", **at, delta=chunk)
        self.send("reasoning_summary_text.done", **at, text=part.whole)
        self.send("reasoning_summary_part.done", **at, part=summary)
        sealed = {"encrypted_content": part.signature} if part.signature else {}
        return item | {"summary": [summary], **sealed}

    def tool(self, tool):
        call = {"call_id": self.call_id(tool, "call"), "name": tool.name, "arguments": ""}
        item, at = self.open("fc", type="function_call", status="in_progress", **call)
        for chunk in self.chunks(tool):
            self.send("function_call_arguments.delta", **at, delta=chunk)
        self.send("function_call_arguments.done", **at, arguments=tool.whole)
        try:
            json.loads(tool.whole or "{}")
        except ValueError:
            status = "incomplete" if self.reason == "length" else "completed"
        else:
            status = "completed"
        return item | {"status": status, "arguments": tool.whole}

    def fail(self, fail):
        self.begin()
        error = {"code": fail.kind, "message": fail.message}
        self.send("failed", response=self.response("failed", error=error))

    def counts(self):
        usage = self.usage
        prompt = usage.input + usage.cache_read + usage.cache_write
        cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
        return {
            "input_tokens": prompt,
            "input_tokens_details": cache,
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": prompt + usage.output,
            **usage.extra,
        }

    def finish(self):
        status = "completed" if self.reason in ("stop", "tool") else "incomplete"
        body = self.response(status, usage=None if self.usage.style == "none" else self.counts())
        if status == "incomplete":
            words = {"length": "max_output_tokens", "filter": "content_filter"}
            body["incomplete_details"] = {"reason": words.get(self.reason, self.reason)}
        self.send(status, response=body)
        return body


RENDERERS = {"chat": Chat, "messages": Messages, "responses": Responses}
