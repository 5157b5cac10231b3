import io
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

from fastktd.batch import clips
from fastktd.io.video.hdr import LightLevels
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


def remuxed(source, target, change=lambda packets: packets, **options):
    with av.open(source) as old, av.open(target, "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        for packet in change([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)


DAMAGE = {
    "zeroed": lambda file, at: file[:at] + bytes(4096) + file[at + 4096 :],
    "cut": lambda file, at: file[: len(file) * 97 // 100],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("in.mkv", "libx264"),
        ("in.mkv", "ffv1"),
        ("in.webm", "libvpx-vp9"),
        ("in.mp4", "libx264"),
        ("in.avi", "mpeg4"),
    ],
)
def test_a_damaged_clip_is_refused(run, name, codec, damage):
    save_clip(name, noisy(smooth(60, 48, 64, 3), 20), codec, sound=None, b="2M")
    file = Path(name).read_bytes()
    for share in (0.3, 0.5, 0.8):
        Path(name).write_bytes(DAMAGE[damage](file, int(share * len(file))))
        assert "damaged" in run(f"enhance {name} --gain 0 -o out", status=1)
    assert not Path("out", name).exists()


def _uneven(packets):
    for packet in packets:
        packet.pts += packet.pts**2 // int(1 / packet.time_base)
        packet.dts = packet.pts
    return packets


def _trimmed(packets):
    shift = packets[5].duration * 5
    for packet in packets:
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
    return packets


def _from_the_second_key_frame(packets):
    return packets[[n for n, packet in enumerate(packets) if packet.is_keyframe][1] :]


OPEN_GOP = {"x264-params": "open-gop=1:keyint=10:min-keyint=10:b-adapt=0:scenecut=0"}
AWKWARD = {
    "variable rate": ("in.mkv", {"bf": "0"}, _uneven, {}),
    "variable rate in MP4": ("in.mp4", {"bf": "0"}, _uneven, {}),
    "an edit list": ("in.mp4", {}, _trimmed, {}),
    "fragments": ("in.mp4", {}, list, {"movflags": "frag_keyframe+empty_moov"}),
    "a live recording": ("in.mkv", {}, list, {"live": "1"}),
    "cut at an open GOP": ("in.mkv", OPEN_GOP, _from_the_second_key_frame, {}),
    "MPEG-2 cut at an open GOP": (
        "in.mkv",
        {"codec": "mpeg2video", "bf": "2", "g": "9"},
        _from_the_second_key_frame,
        {},
    ),
    "HEVC cut at an open GOP": (
        "in.mp4",
        {"codec": "libx265", "x265-params": "keyint=10:b-adapt=0:log-level=none"},
        _from_the_second_key_frame,
        {},
    ),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_an_awkward_clip_that_is_whole_keeps_every_frame(run, kind):
    name, settings, change, options = AWKWARD[kind]
    save_clip("plain.mp4", noisy(smooth(30, 64, 64, 3), 2), sound=None, **settings)
    remuxed("plain.mp4", name, change, **options)
    run(f"enhance {name} --gain 0 --format lossless -o out.mkv")
    assert rmse(load_clip("out.mkv", "yuv420p"), load_clip(name, "yuv420p")) < 4


@pytest.mark.parametrize("name", ["out.mp4", "out.webm", "out.mkv"])
def test_grey_levels_stay_as_they_were(run, name):
    frames = smooth(4, 32, 48, low=0, high=255).astype(np.uint8)
    save_clip("in.avi", frames, "ffv1", "gray", sound=None)
    run(f"enhance in.avi --gain 0 -o {name}")
    assert rmse(load_clip(name), frames[..., None]) < 1


def subtitles_of(path):
    with av.open(path) as file:
        packets = [packet for packet in file.demux(subtitles=0) if packet.size]
        return [
            (float(p.pts * p.time_base), float(p.duration * p.time_base), line.dialogue.decode())
            for p in packets
            for line in p.decode()
        ]


def test_subtitles_change_to_a_codec_that_the_container_holds(run):
    with av.open("in.mkv", "w") as file:
        video = file.add_stream("libx264", 1, width=48, height=32)
        text = file.add_mux_stream("subrip", time_base=Fraction(1, 1000))
        text.metadata["language"] = "fra"
        for start, line in [(500, "Café"), (2000, "Fin")]:
            packet = av.Packet(line.encode())
            packet.stream, packet.time_base = text, Fraction(1, 1000)
            packet.pts, packet.dts, packet.duration = start, start, 750
            file.mux(packet)
        for frame in noisy(smooth(4, 32, 48, 3)):
            file.mux(video.encode(av.VideoFrame.from_ndarray(frame)))
        file.mux(video.encode(None))
    run("denoise in.mkv -o out.mp4")
    run("denoise out.mp4 --format lossless -o back.mkv")
    run("denoise out.mp4 -o out.webm")
    run("denoise out.mp4 -o again.mp4")
    for name in ("out.mp4", "back.mkv", "out.webm", "again.mp4"):
        assert subtitles_of(name) == [(0.5, 0.75, "Café"), (2, 0.75, "Fin")]
        with av.open(name) as file:
            assert file.streams.subtitles[0].language == "fra"
    assert "use --format mkv" in run("denoise in.mkv -o out.avi", status=1)


def first_field(path):
    """FFmpeg's own verdict: it takes a frame apart in the order of its fields."""
    with av.open(path) as file:
        stream = file.streams.video[0]
        frame = next(file.decode(stream))
        assert frame.interlaced_frame
        graph = av.filter.Graph()
        nodes = graph.add_buffer(stream), graph.add("separatefields"), graph.add("buffersink")
        graph.link_nodes(*nodes).configure()
        graph.push(frame)
        return "top" if graph.pull().to_ndarray(format="gray").mean() > 128 else "bottom"


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
@pytest.mark.parametrize(("order", "first"), [(2, "top"), (3, "bottom")])
def test_interlaced_video_keeps_its_field_order(run, name, order, first):
    frame = np.tile(np.uint8([[200], [50]]), (16, 48))
    with av.open("in.mkv", "w") as file:
        video = file.add_stream("rawvideo", RATE, width=48, height=32, pix_fmt="yuv420p")
        video.codec_context.field_order = order
        for _ in range(3):
            file.mux(video.encode(av.VideoFrame.from_ndarray(frame, "gray")))
    run(f"enhance in.mkv --gain 0 -o {name}")
    assert first_field(name) == first


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.webm"])
def test_hdr_mastering_data_is_kept(run, name):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x264-params": f"mastering-display={display}:cll=1000,400"}
    save_clip("in.mp4", noisy(smooth(3, 32, 48, 3)), sound="libopus", **options)
    run(f"denoise in.mp4 -o {name}")
    run(f"denoise {name} -o again.mp4")
    for path in (name, "again.mp4"):
        with av.open(path) as file:
            levels = LightLevels.of(next(file.decode(video=0)))
            assert "title" not in file.streams.video[0].metadata
        colours = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329)
        assert levels.display == pytest.approx((*colours, 1000, 0.005))
        assert levels.content == (1000, 400)


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4"])
def test_cover_art_is_left_out(run, name):
    frame = noisy(smooth(32, 48, 3))
    Image.fromarray(frame).save(cover := io.BytesIO(), "JPEG")
    with av.open(name, "w") as file:
        video = file.add_stream("libx264", RATE, width=48, height=32)
        if name == "in.mkv":
            file.add_attachment("cover.jpg", "image/jpeg", cover.getvalue())
        else:
            packet = av.Packet(cover.getvalue())
            packet.stream = art = file.add_mux_stream("mjpeg", width=48, height=32)
            art.disposition, packet.pts, packet.dts = Disposition.attached_pic, 0, 0
            file.mux(packet)
        file.mux([*video.encode(av.VideoFrame.from_ndarray(frame)), *video.encode(None)])
    assert cover.getvalue() in Path(name).read_bytes()
    assert "cover art stream 1 left out" in run(f"denoise {name} -o out")
    assert cover.getvalue() not in Path("out", name).read_bytes()
