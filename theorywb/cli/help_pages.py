"""The layout of `--help`: the commands and the options under headings, what the arguments are, and the examples.

A command is an ordinary click command, whose docstring says what it is for. The main group gives it this layout, so all
that a new command needs is a place in `COMMAND_SECTIONS` and an entry in `EXAMPLES`. A new option needs a place in a
table of sections. The tests check that nothing is left out, and run every example.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import click

from theorywb.base import advice
from theorywb.base.vocabulary import KERNEL_EXAMPLES
from theorywb.cli.running import CommandGroup

# Each table has the headings in their order. Under each are the names that go there, also in their order.
Sections = Mapping[str, str]

COMMAND_SECTIONS: Sections = {
    "Learning curves": "curve samples bounds rate simulate report",
    "Spectra and proofs": "spectrum derive check",
    "Models of your data": "fit classify predict compare",
    "Opper's paper": "verify reproduce",
}

_LAST_SECTIONS: Sections = {
    "The output": (
        "--out --verbose --json --csv --plot --plot-error --save --save-design --format --standalone --width --help"
    ),
    "The format of data files, which is detected unless you give it": (
        "--delimiter --decimal --skip-rows --no-header --encoding --missing"
    ),
}
_PROBLEM_SECTIONS: Sections = {
    "The problem": "--density --domain --dim --set --assume --variables --no-normalize",
    "Your own inputs or eigenvalues": "--data --inputs --weights --eigenvalues --first-index",
    "Other test inputs, and chosen training inputs": "--test-density --test-domain --test-data --design",
    "The noise, the learner and the true function": (
        "--noise-variance --ridge --likelihood --truth --teacher --coefficients --truth-column"
    ),
    "What to compute": (
        "--claim --find --mse --n --top --levels --degrees --share --quantities --quantity --define --expect"
    ),
    "How to compute it": "--method --digits --certify --tolerance --effort --replicates --seed --jobs --scheduler",
    **_LAST_SECTIONS,
}
_DATA_SECTIONS: Sections = {
    "The data": "--response --inputs --fossil --download",
    "The model": (
        "--kernel --set --variables --mean --noise-variance --noise-column --likelihood --degrees-of-freedom --degree"
    ),
    "How to fit it": "--start --bayes --prior --folds --seed",
    "What to compute": "--at --at-file --learning-curve",
    **_LAST_SECTIONS,
}
OTHERS = "Others"  # the heading of whatever the tables leave out

# What each positional argument is, by its name in the code.
_ARGUMENTS = {
    "kernel": (
        "KERNEL is the covariance function. It is a formula in the two inputs x and y or in their distance r, such as "
        '"min(x, y)" or "exp(-r/2)", and it may use named kernels, as in "matern(3/2, 0.3) + linear". The named '
        f"kernels are {', '.join(KERNEL_EXAMPLES)}."
    ),
    "file": "FILE is a table with one row for each observation, such as a CSV, Excel or Parquet file. To read standard "
    "input, give - as the name.",
    "model": "MODEL is a file that the command fit or classify wrote with --save.",
    "ids": "Each ID names a claim of the paper, such as eq14 or gaussian-spectrum. If you give no ID, all the claims "
    "are checked.",
}

_MATERN = '"matern(3/2, 0.3)" --density "uniform(0, 1)"'
_WIENER = '"min(x, y)" --density "uniform(0, 1)"'
_FIT = "fit trial.csv --response effect --inputs dose"

# The command lines of each command's example, without the name of the program.
EXAMPLES = {
    "curve": [f"curve {_MATERN} --noise-variance 0.01 --n 10,100,1e6"],
    "samples": [f"samples {_MATERN} --noise-variance 0.01 --mse 0.01"],
    "bounds": [f"bounds {_WIENER} --noise-variance 0.1 --n 10,1e6,1e30"],
    "rate": ['rate "ou(l)" --density "uniform(0, 1)" --noise-variance s'],
    "simulate": [f"simulate {_WIENER} --noise-variance 0.1 --n 10,100"],
    "report": [f"report {_WIENER} --noise-variance 0.1 --out report.html"],
    "spectrum": ['spectrum "se(0.5)" --density "normal(0, 1)" --top 5'],
    "derive": ['derive "min(x, y)" --density "uniform(0, T)"'],
    "check": [f'check {_WIENER} --claim "sum(lambda_k^2) == 1/6"'],
    "fit": [f'{_FIT} --kernel "matern(5/2)" --at 1,2.5'],
    "classify": ["classify trial.csv --response outcome --inputs dose --at 1,2.5"],
    "predict": [f"{_FIT} --save model.json", "predict model.json --at 1,2.5"],
    "compare": ["compare trial.csv --response effect --inputs dose --folds 5"],
    "verify": ["verify eq8 eq14"],
    "reproduce": ["reproduce --out figures"],
}

_NAME_COLUMN = 24  # the characters of an option's name beside which its description still starts; it suits most
_UNBREAKABLE_SPACE = "\N{NO-BREAK SPACE}"
_LONG_OPTION = re.compile(r"--[^\W\d]")  # the start of an option. A formula such as -x*y or --1 is none.


class SectionedCommand(click.Command):
    """A SectionedCommand lists its options under headings, and advises on an option that it does not have."""

    @staticmethod
    def like(command: click.Command) -> "SectionedCommand":
        """Return a command that does what the given one does."""
        return SectionedCommand(
            command.name,
            context_settings=command.context_settings,
            callback=command.callback,
            params=command.params,
            help=command.help,
            epilog=command.epilog,
            short_help=command.short_help,
        )

    def get_help(self, ctx: click.Context) -> str:
        """Return the help with ordinary spaces throughout, so that a formula can be copied from it."""
        return super().get_help(ctx).replace(_UNBREAKABLE_SPACE, " ")

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write what the command is for, its arguments and its example, and then the options."""
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        arguments = [str(parameter.name) for parameter in self.params if isinstance(parameter, click.Argument)]
        with formatter.indentation():
            for name in arguments:
                formatter.write_paragraph()
                formatter.write_text(_with_quotations_whole(_ARGUMENTS[name]))
        _write_example(formatter, EXAMPLES.get(str(self.name), []))

        rows = {}
        for option in self.get_params(ctx):
            record = option.get_help_record(ctx) if isinstance(option, click.Option) else None
            if record:  # a hidden option has none
                typed, description = record
                rows[option.opts[0]] = (typed.ljust(_NAME_COLUMN), _with_quotations_whole(description))
        _write_sections(formatter, _PROBLEM_SECTIONS if "kernel" in arguments else _DATA_SECTIONS, rows)
        self.format_epilog(ctx, formatter)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the arguments, after refusing an unknown option.

        click cannot do that for us: it has to let unknown options through, since a kernel may start with a minus sign.
        """
        options = [option for option in self.get_params(ctx) if isinstance(option, click.Option)]
        unknown = next(_unknown_flags(args, options), None)
        if unknown and "--help" not in args and not ctx.resilient_parsing:
            raise click.UsageError(f"No such option: {unknown}. {self._advice_on(unknown, options)}")
        return super().parse_args(ctx, args)

    def _advice_on(self, flag: str, options: Sequence[click.Option]) -> str:
        """Return a sentence on what was probably meant by an unknown flag."""
        keyword = flag.removeprefix("--").replace("-", "_")
        if any(isinstance(parameter, click.Argument) and parameter.name == keyword for parameter in self.params):
            return f"Give the {keyword} directly after {self.name}, without an option."
        where_to_look = f"theorywb {self.name} --help lists the options."
        owners = _commands_with(flag)
        known = [option.opts[0].removeprefix("--").replace("-", "_") for option in options if not option.hidden]
        meant = advice.option_meant(keyword, known)
        reason = None if meant else advice.about_a_missing_option(keyword)
        if reason:
            return f"{reason} {where_to_look}"
        if meant is None and owners:
            return f"It is an option of {', '.join(owners)}. {where_to_look}"
        meant = meant or advice.nearest_option(keyword, known)
        return f"Did you mean {advice.flag_of(meant)}?" if meant else where_to_look


class SectionedGroup(CommandGroup):
    """A SectionedGroup lists its commands under headings, and makes each of them a SectionedCommand."""

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        super().add_command(SectionedCommand.like(cmd), name)

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write what the program is for and an example, and then the commands and the program's own options."""
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        _write_example(formatter, EXAMPLES["curve"])
        width = max(map(len, self.commands))
        rows = {name: (name.ljust(width), _first_paragraph(command)) for name, command in self.commands.items()}
        _write_sections(formatter, COMMAND_SECTIONS, rows)
        click.Command.format_options(self, ctx, formatter)  # a group's own method would list the commands again
        self.format_epilog(ctx, formatter)


def _first_paragraph(command: click.Command) -> str:
    return " ".join((command.help or "").split("\n\n")[0].split())


def _with_quotations_whole(text: str) -> str:
    """Return a text that will not be wrapped at a space inside a quoted formula."""
    return re.sub(r'"[^"]*"', lambda quoted: quoted[0].replace(" ", _UNBREAKABLE_SPACE), text)


def _write_example(formatter: click.HelpFormatter, lines: Sequence[str]) -> None:
    """Write command lines as they are, without wrapping, so that they can be copied."""
    if lines:
        with formatter.section("Example"):
            for line in lines:
                formatter.write(f"{' ' * formatter.current_indent}theorywb {line}\n")


def _write_sections(formatter: click.HelpFormatter, sections: Sections, rows: Mapping[str, tuple[str, str]]) -> None:
    """Write each row under the heading that lists its name. A heading without any rows is left out."""
    listed = " ".join(sections.values()).split()
    left_out = " ".join(name for name in rows if name not in listed)
    for heading, names in {**sections, OTHERS: left_out}.items():
        under_heading = [rows[name] for name in names.split() if name in rows]
        if under_heading:
            with formatter.section(heading):
                formatter.write_dl(under_heading, col_max=_NAME_COLUMN)


def _unknown_flags(args: Iterable[str], options: Sequence[click.Option]) -> Iterator[str]:
    """Yield the words that look like options and are none. The value of an option may look like anything."""
    by_flag = {flag: option for option in options for flag in option.opts}
    words = iter(args)
    for word in words:
        flag, equals, _ = word.partition("=")
        if word == "--":  # all that follows is an argument
            return
        if flag in by_flag and not by_flag[flag].is_flag:
            list(islice(words, by_flag[flag].nargs - len(equals)))  # skip its values, of which one may follow an =
        elif flag not in by_flag and _LONG_OPTION.match(flag):
            yield flag


def _commands_with(flag: str) -> list[str]:
    """Return the names of the commands that have this option."""
    group = click.get_current_context().find_root().command
    commands = group.commands if isinstance(group, click.Group) else {}
    return [name for name, command in commands.items() if any(flag in option.opts for option in command.params)]
