"""Request handlers of the served report. Each is a thin call into a command, within the report's scope."""

import base64
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from typing import Any

from pydantic import BaseModel

from vadscan.archive.catalog import Catalog
from vadscan.commands.changes import changes
from vadscan.commands.export import export
from vadscan.commands.search import search
from vadscan.commands.zones import read_latest_frame
from vadscan.config.options import ReportOptions, ScopeOptions
from vadscan.core.scope import Scope
from vadscan.core.video import VideoRecord
from vadscan.media.remuxer import encode_jpeg
from vadscan.pipeline import rerank
from vadscan.prompts.settings_editor import ZoneExistsError, add_zone
from vadscan.utils.errors import VadscanError
from vadscan.utils.output_layout import CHANGES_DIRECTORY
from vadscan.workspace import open_workspace


class HandlerRequest(BaseModel):
    """The JSON body of a request. Each handler reads only the fields that it needs."""

    camera: str = ""
    text: str | None = None
    like: str | None = None
    which: str = ""
    timestamp: bool = False
    blur: bool = False
    box: list[float] | None = None
    zone: str = ""
    points: list[tuple[float, float]] = []
    rule: dict[str, str] | None = None
    replace_zone: bool = False


def _build_scope_kwargs(options: ReportOptions, request: HandlerRequest) -> dict[str, Any]:
    scope_kwargs = {field.name: getattr(options, field.name) for field in fields(ScopeOptions)}
    return scope_kwargs | ({"cameras": [request.camera]} if request.camera else {})


def _list_camera_videos(catalog: Catalog, scope: Scope, request: HandlerRequest) -> list[VideoRecord]:
    scope.check_cameras(catalog.list_videos())
    if videos := [video for video in catalog.list_videos() if video.camera == request.camera]:
        return videos
    raise VadscanError(f"no camera is called {request.camera!r}")


def _handle_search(options: ReportOptions, request: HandlerRequest) -> dict[str, Any]:
    # A page must not be able to read local image files.
    if request.like and "@" not in request.like:
        raise VadscanError(f"like must have the form FILE@OFFSET, not {request.like!r}")
    return {"hits": len(search(request.text, like=request.like, report=True, **_build_scope_kwargs(options, request)))}


def _handle_export(options: ReportOptions, request: HandlerRequest) -> dict[str, Any]:
    (directory,) = export(request.which, out=options.out, timestamp=request.timestamp, blur=request.blur)
    return {"directory": str(directory.resolve())}


def _handle_changes(options: ReportOptions, request: HandlerRequest) -> dict[str, Any]:
    results = changes(box=request.box, **_build_scope_kwargs(options, request))
    image_urls = (
        {name: f"{CHANGES_DIRECTORY}/{getattr(change, name).name}" for name in ("before", "after")}
        for change in results
    )
    summaries = [change.to_dict() | urls for change, urls in zip(results, image_urls, strict=True)]
    return {"changes": summaries, "conclusion": results.conclusion}


def _handle_camera(options: ReportOptions, request: HandlerRequest) -> dict[str, Any]:
    """Return the camera's latest frame as a data URL, and its zones."""
    with open_workspace(options) as (workspace, scope):
        frame = read_latest_frame(workspace.catalog, videos := _list_camera_videos(workspace.catalog, scope, request))
    if frame is None:
        raise VadscanError("none of this camera's footage can be read now")
    image_data_url = f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(frame[1])).decode()}"
    return {"image": image_data_url, "zones": workspace.settings.get_camera_settings(videos[-1]).zones}


def _handle_settings(options: ReportOptions, request: HandlerRequest) -> dict[str, Any]:
    """Add a zone and its optional rule to the settings, then rank again."""
    with open_workspace(options) as (workspace, scope):
        videos = {
            video.assignment.inferred_camera: video for video in _list_camera_videos(workspace.catalog, scope, request)
        }
    try:
        add_zone(
            options.output_directory,
            [*videos.values()],
            request.zone,
            request.points,
            request.rule,
            replace_zone=request.replace_zone,
        )
    except ZoneExistsError as error:
        return {"conflict": str(error)}
    try:
        rerank(**asdict(replace(options, progress=False)))
    except VadscanError as error:
        return {"warning": f"Saved, but this report does not use it yet: {error}."}
    return {}


def _wrap_json_handler(
    handler: Callable[[ReportOptions, HandlerRequest], dict[str, Any]],
) -> Callable[[ReportOptions, bytes], dict[str, Any]]:
    """Wrap `handler` so that it accepts a raw JSON body."""
    return lambda options, body: handler(options, HandlerRequest.model_validate_json(body))


HANDLERS = {
    "search": _wrap_json_handler(_handle_search),
    "export": _wrap_json_handler(_handle_export),
    "changes": _wrap_json_handler(_handle_changes),
    "camera": _wrap_json_handler(_handle_camera),
    "settings": _wrap_json_handler(_handle_settings),
}
