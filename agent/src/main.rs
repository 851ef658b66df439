fn main() -> std::process::ExitCode {
    manifestd::main()
}
