// Turns the commands' descriptions into a parser. CLI11 is slow to compile: keep it to this file.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <millrace/io/kernel_handles.hpp>

#include "command.hpp"
#include "output.hpp"

namespace millrace::cli {
namespace {

void declare_option(CLI::App& parser, const Option& option) {
  const std::string names =
      option.letter != 0 ? fmt::format("-{},{}", option.letter, option.name) : option.name;
  if (!option.positional() && option.value.empty()) {
    parser.add_flag(names)->description(option.help)->disable_flag_override();
    return;
  }
  CLI::Option* added = parser.add_option(names)->description(option.help);
  added->type_name(option.value)->required(option.required);
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
  if (!option.positional()) {
    added->take_all();
  } else if (option.repeated) {
    added->expected(1, -1)->allow_extra_args();
  }
}

Arguments collect_arguments(const CLI::App& parser, const Command& command) {
  Arguments::Values values;
  for (const Option& option : command.options) {
    const CLI::Option* given = parser.get_option(option.name);
    if (given->count() > 0) values[option.name] = given->results();
  }
  return Arguments(std::move(values));
}

int parse_and_run(int argc, char** argv, std::string& help_command) {
  CLI::App parser("Tools for millrace, a dataflow runtime for one big machine.", "millrace");
  parser.set_version_flag("--version", "millrace " MILLRACE_CLI_VERSION);
  parser.require_subcommand(0, 1);
  parser.footer(
      "`millrace COMMAND --help` explains a command. The exit status is 0 for success,\n"
      "1 for a failure, 2 for a wrong command line, and 3 for an inconclusive comparison.");
  for (const Command& command : commands()) {
    CLI::App* subcommand = parser.add_subcommand(command.name, command.summary);
    subcommand->footer(command.footer);
    subcommand->preparse_callback([&](std::size_t) { help_command += " " + command.name; });
    for (const Option& option : command.options) declare_option(*subcommand, option);
  }
  if (argc > 1 && argv[1][0] != '-' &&
      std::ranges::count(commands(), std::string_view(argv[1]), &Command::name) == 0) {
    throw UsageError(fmt::format("there is no command '{}'", argv[1]));
  }
  try {
    parser.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  for (const Command& command : commands()) {
    const CLI::App& subcommand = *parser.get_subcommand(command.name);
    if (subcommand.parsed()) return command.run(collect_arguments(subcommand, command));
  }
  fmt::print(stderr, "{}", parser.help());
  return exit_usage;
}

}  // namespace
}  // namespace millrace::cli

int main(int argc, char** argv) {
  namespace cli = millrace::cli;
  std::string help_command = "millrace";
  millrace::detail::occupy_standard_descriptors();
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails, and is reported.
  try {
    const int code = cli::parse_and_run(argc, argv, help_command);
    if (std::fflush(stdout) != 0) millrace::detail::fail_errno("cannot write the output");
    return code;
  } catch (const millrace::UsageError& error) {
    fmt::print(stderr, "millrace: {}\nSee `{} --help`.\n", cli::printable(error.what()),
               help_command);
    return cli::exit_usage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "millrace: {}\n", cli::printable(error.what()));
    return cli::exit_failure;
  }
}
