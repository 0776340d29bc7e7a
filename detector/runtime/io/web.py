"""What lies at an HTTP address: a file to download, or something for the decoder to stream."""

import time
import urllib.request
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError, URLError

from detector.core.errors import InputError, first_line
from detector.core.images.reading import MAX_IMAGE_BYTES
from detector.runtime.io.addresses import Address, Remote
from detector.runtime.io.containers import is_fragmented_mp4

BLOCK = 1 << 20
STREAMED_ABOVE = 64 << 20  # bytes: a larger video is not downloaded first, if its server lets the decoder seek
TRIAL_SECONDS = 2.0  # a video of no stated length that ends within them is a file, and not a camera
PLAYLIST_START = b"#EXTM3U"


def fetch(address: Address, file: Path, timeout: float) -> Remote | None:
    """Give what the decoder should stream, or else download the content into the file."""
    try:
        with _opener(address).open(address.without_login, timeout=timeout) as response:
            return _receive(address, response, file)
    except HTTPError as error:
        error.close()
        is_refused = error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        cause = f"the server answers with status {error.code}" + is_refused * ". Check the user, password or token"
    except (HTTPException, UnicodeError):  # their messages quote the URL or the answer
        cause = "the answer is not valid HTTP, or is cut short"
    except (OSError, ValueError) as error:
        reason = error.reason if isinstance(error, URLError) else error
        if isinstance(reason, TimeoutError):
            cause = f"no answer came for {timeout:g} s. To wait longer, raise timeout="
        else:
            cause = getattr(reason, "strerror", None) or first_line(error)
    raise InputError(f"Cannot read {address}: {cause.rstrip('.')}.")  # out here, it holds on to no error with the URL


def _opener(address: Address) -> urllib.request.OpenerDirector:
    logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if address.login:  # for this host alone, wherever it redirects to
        logins.add_password(None, f"{address.scheme}://{address.host}/", *address.login)
    handlers = urllib.request.HTTPDigestAuthHandler(logins), urllib.request.HTTPBasicAuthHandler(logins)
    return urllib.request.build_opener(*handlers)


def _receive(address: Address, response: HTTPResponse, file: Path) -> Remote | None:
    media_type, length = response.headers.get_content_type(), response.length
    is_image = media_type.startswith("image/")
    if media_type.startswith("multipart/"):
        return Remote(address)
    if not is_image and (length or 0) > STREAMED_ABOVE and response.headers.get("Accept-Ranges") == "bytes":
        return Remote(address, is_live=False)
    start = response.read(len(PLAYLIST_START))
    if start == PLAYLIST_START:
        return Remote(address, is_playlist=True)
    if start.startswith(b"--"):  # the first boundary of an MJPEG stream that is sent under another type
        return Remote(address)
    if start.lstrip().startswith(b"<"):
        raise ValueError("it is a web page. Give the address of the image or the stream itself")
    trial_end = time.monotonic() + TRIAL_SECONDS
    with file.open("wb") as output:
        output.write(start)
        while block := response.read1(BLOCK):
            output.write(block)
            if is_image and output.tell() > MAX_IMAGE_BYTES:
                raise ValueError(f"it is over the limit of {MAX_IMAGE_BYTES:,} bytes")
            if length is None and not is_image and time.monotonic() > trial_end:
                break
        else:
            if length is not None and output.tell() < length:
                raise ValueError(f"the download ended after {output.tell():,} of {length:,} bytes")
            return None
    # The decoder would take the duration of a first fragment for that of the whole.
    return Remote(address, is_live=is_fragmented_mp4(file) or None)
