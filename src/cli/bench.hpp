// The `godwit bench` command.
#pragma once

namespace CLI {
class App;
}

namespace godwit::cli {

void add_bench_command(CLI::App& app);

}  // namespace godwit::cli
