import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from fastktd.batch import clips
from tests.batch.making import noisy, rmse, scattered, smooth

RATE = Fraction(30000, 1001)
LAYOUTS = {(): "gray", (3,): "rgb24", (4,): "rgba"}


def save_clip(
    path, frames, codec="libx264", pixels="yuv420p", sound="aac", turn=0, flip=False, **options
):
    """Grey, RGB or RGBA `frames`, with a tone."""
    options = {"qp": "18"} | options if codec == "libx264" else options
    layout = {"movflags": "faststart"} if str(path).endswith("mp4") else {}
    with av.open(path, "w", options=layout) as file:
        file.metadata["title"] = "A clip"
        video = file.add_stream(codec, RATE, options)
        context = video.codec_context
        context.height, context.width, context.pix_fmt = *frames.shape[1:3], pixels
        context.color_primaries = context.color_trc = 1
        if turn or flip:
            video.set_display_rotation(turn, hflip=flip)
        if sound:
            audio = file.add_stream(sound, 48000, layout="mono")
            tone = np.sin(np.arange(int(48000 * len(frames) / RATE), dtype=np.float32) / 9)
            samples = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
            samples.sample_rate, samples.pts = 48000, 0
            file.mux([*audio.encode(samples), *audio.encode(None)])
        for frame in frames:
            picture = av.VideoFrame.from_ndarray(frame, LAYOUTS[frame.shape[2:]])
            file.mux(video.encode(picture))
        file.mux(video.encode(None))


def load_clip(path, pixels="rgb24"):
    with av.open(path) as file:
        return np.stack([frame.to_ndarray(format=pixels) for frame in file.decode(video=0)])


def facts(path):
    with av.open(path) as file:
        stream, frames = file.streams.video[0], list(file.decode(video=0))
        found = [stream.guessed_rate, file.metadata["title"], frames[0].color_trc]
        found += [frames[0].format.name, frames[0].rotation, [frame.time for frame in frames]]
    with av.open(path) as file:
        return [*found, [bytes(packet) for packet in file.demux(audio=0)]]


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        ("in.mp4", {}, "H.264 at QP 12"),
        ("in.mp4", {"qp": "9"}, "H.264 at QP 6"),  # x264 gives key frames three steps more
        ("in.mov", {"turn": 90, "pixels": "yuv422p10le", "qp": "30"}, "H.264 at QP 24"),
        ("in.mkv", {"codec": "ffv1", "pixels": "bgr0"}, "FFV1"),
        ("in.avi", {"codec": "ffv1", "sound": "pcm_s16le"}, "FFV1"),
        ("in.webm", {"codec": "libvpx-vp9", "sound": "libopus", "crf": "8"}, "VP9"),
    ],
)
def test_frames_rate_and_sound_are_kept(run, name, settings, said):
    truth = smooth(13, 32, 48, 3)
    save_clip(name, noisy(truth), **settings)
    assert said in run(f"denoise {name} -o out")
    assert facts(f"out/{name}") == facts(name)
    assert facts(name)[0] == RATE
    assert len(load_clip(f"out/{name}")) == 13
    assert rmse(load_clip(f"out/{name}"), truth) < 0.9 * rmse(load_clip(name), truth)


def test_reordered_frames_of_an_avi_keep_their_times(run):
    save_clip("in.avi", noisy(smooth(20, 32, 48, 3), 2), sound=None)
    run("denoise in.avi -o out.avi")
    with av.open("out.avi") as file:
        assert [packet.dts for packet in file.demux() if packet.size] == list(range(20))


def test_packed_pixels_pass_through_unchanged(run):
    save_clip("in.avi", noisy(smooth(5, 32, 48, 3)), "rawvideo", "yuyv422", sound=None)
    run("enhance in.avi --gain 0 -o out.avi")
    np.testing.assert_array_equal(load_clip("out.avi", "yuyv422"), load_clip("in.avi", "yuyv422"))


def test_lossless_video_keeps_its_observed_pixels(run):
    truth, gaps = smooth(13, 32, 48, 3).astype(np.uint8), np.zeros((32, 48), bool)
    gaps[8:12, 10:30] = True
    save_clip("in.mp4", truth * ~gaps[..., None], turn=-90)
    Image.fromarray(np.rot90(gaps, -1)).save("mask.png")
    assert "FFV1" in run("complete in.mp4 --missing mask.png --format lossless --preview -o out")
    before, after = (load_clip(name, "yuv420p")[:, :32] for name in ("in.mp4", "out/in.mkv"))
    np.testing.assert_array_equal(after[:, ~gaps], before[:, ~gaps])
    assert rmse(load_clip("out/in.mkv"), truth) < 5
    assert Path("out/in.mkv.preview.png").exists()


@pytest.mark.parametrize("count", [3, 16, 17, 26, 41])
def test_runs_join_without_losing_or_moving_a_frame(run, monkeypatch, count):
    monkeypatch.setattr(clips, "_LONGEST_RUN", 16)
    truth, gaps = smooth(count, 16, 24).astype(np.uint8), scattered(count, 16, 24)
    save_clip("in.mkv", truth * ~gaps, "ffv1", "gray", sound=None)
    np.save("gaps.npy", gaps)
    run("complete in.mkv --missing gaps.npy -o out.mkv")
    result = load_clip("out.mkv", "gray")
    np.testing.assert_array_equal(result[~gaps], truth[~gaps])
    assert rmse(result, truth) < 4


def test_a_long_clip_takes_no_more_memory(run, monkeypatch):
    monkeypatch.setattr(clips, "_LONGEST_RUN", 16)
    peaks = []
    for count in (16, 40, 200):  # the first loads the kernels
        save_clip(f"{count}.mkv", noisy(smooth(count, 48, 48)), "ffv1", "gray", sound=None)
        tracemalloc.start()
        run(f"denoise {count}.mkv --sigma 10 --threads 1 -o out")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 160 * 48 * 48 / 2


@pytest.mark.parametrize("name", ["in.mp4", "in.mov", "in.mkv", "in.avi"])
def test_a_truncated_clip_is_refused(run, name):
    save_clip(name, noisy(smooth(60, 32, 48, 3)), sound=None)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    assert "truncated" in run(f"denoise {name} -o out", status=1)
    assert not Path("out").exists()


def test_what_video_cannot_take_is_refused(run):
    save_clip("in.mkv", noisy(smooth(3, 17, 19, 3)), "ffv1", sound=None)
    assert "cannot hold video" in run("denoise in.mkv -o out.png", status=1)
    assert "cannot hold 19x17" in run("denoise in.mkv -o out.mp4", status=1)
    assert "--dtype" in run("denoise in.mkv --dtype float32 -o out.mkv", status=1)
    assert not list(Path().glob("out*"))


def test_a_phones_tags_are_kept(run):
    tags = {"com.apple.quicktime.location.ISO6709": "+48.8+002.3/", "title": "A clip"}
    with av.open("in.mov", "w", options={"movflags": "use_metadata_tags"}) as file:
        file.metadata.update(tags)
        video = file.add_stream("libx264", RATE, width=48, height=32)
        file.mux([*video.encode(av.VideoFrame.from_ndarray(noisy(smooth(32, 48, 3))))])
        file.mux(video.encode(None))
    run("denoise in.mov -o out.mov")
    with av.open("out.mov") as file:
        assert tags.items() <= file.metadata.items()


def test_a_webm_keeps_its_alpha(run):
    frames = noisy(smooth(4, 32, 48, 4), 3)
    save_clip("in.webm", frames, "libvpx-vp9", "yuva420p", "libopus")
    run("denoise in.webm -o out.webm")
    assert facts("out.webm") == facts("in.webm")
    decoder = av.CodecContext.create("libvpx-vp9", "r")
    with av.open("out.webm") as file:
        result = [
            f.to_ndarray(format="rgba") for p in file.demux(video=0) for f in decoder.decode(p)
        ]
    assert rmse(np.stack(result)[..., 3], frames[..., 3]) < 6


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_a_mask_drawn_as_displayed_fits_a_turned_or_mirrored_clip(run, turn, flip):
    frames = np.full((3, 32, 48), 100, np.uint8)
    frames[:, 4:10, 6:14] = 0
    save_clip("in.mov", frames, "png", "gray", sound=None, turn=turn, flip=flip)
    shown = np.rot90(frames[0] == 0, turn // 90)
    Image.fromarray(np.fliplr(shown) if flip else shown).save("mask.png")
    run("complete in.mov --missing mask.png -o out.mkv")
    assert (load_clip("out.mkv", "gray") == 100).all()


def test_sigma_is_for_red_green_and_blue_in_that_order(run):
    frames = noisy(smooth(6, 32, 48, 3))
    save_clip("in.mkv", frames, "ffv1", "bgr0", sound=None)
    run("denoise in.mkv --sigma 10,0,0 -o out.mkv")
    assert np.argmax((load_clip("out.mkv") != frames).mean((0, 1, 2))) == 0


def test_a_changed_pixel_format_and_a_lost_attachment_are_reported(run):
    with av.open("in.mkv", "w") as file:
        video = file.add_stream("ffv1", RATE, width=48, height=32, pix_fmt="yuv411p")
        file.add_attachment("a.ttf", "font/ttf", b"a font")
        file.mux([*video.encode(av.VideoFrame.from_ndarray(noisy(smooth(32, 48, 3))))])
        file.mux(video.encode(None))
    output = run("denoise in.mkv -o out.mp4")
    assert "yuv411p pixels became yuv422p; attachment stream 1 left out" in output
