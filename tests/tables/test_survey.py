from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kb.tables.formats.encoding import survey_file


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.text(',;|\t "\r\x1a+aé', max_size=4), min_size=1, max_size=40), st.booleans())
def test_the_survey_sees_what_a_walk_over_the_lines_does(tmp_path, monkeypatch, lines, is_ended):
    monkeypatch.setattr("kb.tables.formats.encoding._CHUNK", 80)
    text = "\n".join(lines) + "\n" * (is_ended or not lines[-1])
    (tmp_path / "table.csv").write_bytes(text.encode())
    survey = survey_file(tmp_path / "table.csv")
    assert (survey.lines, survey.has_quotes, survey.is_utf8) == (len(lines), '"' in text, True)
    assert survey.empty_lines == sum(line in ("", "\r") for line in lines)
    assert survey.has_padded_lines == any(
        line not in ("", "\r") and not set(line) & set("+aé") for line in lines
    )
