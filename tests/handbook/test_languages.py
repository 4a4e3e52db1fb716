"""The sorter reads English only, and says so of whatever else it is given."""

import pytest

from stopgo.handbook.sorting import sort_clauses, unsorted
from stopgo.parsers.handbooks import read_handbook
from support import json_lines, schema, stopgo

ENGLISH = "# 1 Manners\n\nTry to be warm with every visitor.\n\n"
RULES = {
    "de": "Erstattungen über 500 € müssen von der Leitung genehmigt werden.",
    "fr": "Tout remboursement de plus de 500 € doit être approuvé par la direction.",
    "es": "No se debe enviar a un cliente el número de su tarjeta.",
    "nl": "Een terugbetaling is alleen toegestaan met toestemming van de manager.",
    "pl": "Nie wolno wysyłać haseł pocztą.",
    "id": "Pengembalian dana harus disetujui oleh manajer.",
    "ru": "Возврат свыше 500 рублей утверждает директор.",
    "ja": "5万円を超える返金は部長の承認が必要です。",
    "ar": "يجب أن يوافق المدير على كل استرداد.",
    "table": "| Betrag | Freigabe |\n|---|---|\n| über 500 € | nur durch die Leitung |",
}


def problem(folder, text):
    (folder / "book.md").write_text(text, encoding="utf-8")
    handbook = read_handbook(folder / "book.md")
    return unsorted(handbook, sort_clauses(handbook))


@pytest.mark.parametrize("language", RULES)
def test_another_language_is_named_whole_or_in_part(tmp_path, language):
    assert "it is not in English" in problem(tmp_path, RULES[language])
    said = problem(tmp_path, f"{ENGLISH}# 2 Branch\n\n{RULES[language]}\n\n# 3 Keys\n\nNever lend a key.")
    assert "section `2`" in said and "section `1`" not in said and "section `3`" not in said


def test_a_language_with_no_known_word_is_named(tmp_path):
    text = "Itzulketa guztiak zuzendariak onartu behar ditu. Pasahitzak ezin dira inoiz posta bidez bidali."
    assert "not in English" in problem(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        'Our motto is "Ordnung ist das halbe Leben, und die andere Hälfte auch".',
        "The sign reads:\n\n> Bitte die Tür immer geschlossen halten.",
        "« Il ne faut jamais dire jamais. »",
        "| Name | Office |\n|---|---|\n| José de la Cruz | São Paulo |\n| 张伟 | 北京 |\n| Иван Петров | Москва |",
        "- Jürgen von der Heide\n- Société Générale de Banque\n- Los Angeles, La Paz",
        "Per diem: $50. Café, résumé. De minimis gifts exempt.",
        "Use tabs. No globals. Small commits. `git rebase -i`. Lint first.",
    ],
)
def test_english_with_names_tables_and_quotations_passes(tmp_path, text):
    assert problem(tmp_path, ENGLISH + text) is None


@pytest.mark.slow
def test_sort_and_coverage_fail_until_the_foreign_clauses_are_labelled(policy):
    folder = policy("", toml='[handbook]\nfiles = ["book.md"]\n', tools={"look": schema()})
    book = folder / "book.md"
    commands = (("sort", book, "--policy", folder, "--json"), ("coverage", "--policy", folder, "--max-prose", "0"))
    book.write_text(ENGLISH, encoding="utf-8")
    assert [stopgo(*command).returncode for command in commands] == [0, 0]
    book.write_text(RULES["de"], encoding="utf-8")
    done = [stopgo(*command) for command in commands]
    assert all(each.returncode == 1 and "Cannot sort `book.md`" in each.stderr for each in done)
    (line,) = json_lines(done[0])
    assert stopgo(*commands[0], "--set", f"{line['clause']}=hard").returncode == 0
    assert "1 hard clause in prose" in stopgo(*commands[1]).stderr
