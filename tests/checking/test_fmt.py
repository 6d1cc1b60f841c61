from click.testing import CliRunner

from kb.cli import cli

MESSY = "TARGET y:A,B\r\nattribute x:number\r\n# why\r\nIF x>=1.50+-1 THEN A # sure\r\n"
TIDY = (
    "kb 3\n\ntarget y: A, B\nattribute x: number\n\n"
    "decide by first\n  # why\n  r1: if x >= 1.5 ± 1 then A  # sure\n  r2: always B\n"
)


def fmt(*arguments, **options):
    return CliRunner().invoke(cli, ["fmt", *map(str, arguments)], **options)


def test_formats_in_place_once(tmp_path):
    path = tmp_path / "a.rules"
    path.write_bytes(f"{MESSY}always B #> 3 rows".encode())
    assert fmt(path, "--check").exit_code == 1
    assert path.read_bytes().startswith(MESSY.encode())
    assert fmt(path).exit_code == 0
    assert path.read_bytes() == TIDY.encode()
    assert fmt(path, "--check").exit_code == 0


def test_an_export_counts_as_formatted():
    exported = TIDY.replace("sure\n", "sure\n      #> 2 rows\n").replace(
        "always B\n", "always B   #> 3 rows\n"
    )
    assert fmt("-", input=exported).stdout == exported


def test_a_file_with_errors_is_untouched_and_the_others_are_formatted(tmp_path):
    broken, messy = tmp_path / "broken.rules", tmp_path / "messy.rules"
    broken.write_text("if then")
    messy.write_bytes(f"{MESSY}always B".encode())
    result = fmt(broken, messy)
    assert result.exit_code == 1
    assert "broken.rules:1:" in result.stderr
    assert (broken.read_text(), messy.read_bytes()) == ("if then", TIDY.encode())
