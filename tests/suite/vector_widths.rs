//! The tests of the CPU's arithmetic pass with each narrower width of vectors, and with none.

use std::process::Command;

const TESTS: [&str; 7] = [
    "shortcuts::a_symmetric",
    "kernels::matrices",
    "integers::",
    "gram::",
    "outliers::one_odd_row_leaves_a_matrix",
    "shortcuts::binary_data",
    "shortcuts::many_small_classes",
];

/// A process chooses its width once, so each width needs a process of its own.
#[test]
fn narrower_vectors_pass_the_same_tests() {
    for bits in ["256", "0"] {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(TESTS)
            .env("GRAMSVM_VECTOR_BITS", bits)
            .env("GRAMSVM_SKIP_GPU", "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "with {bits} bits: {report}");
        assert!(
            TESTS.iter().all(|name| report.contains(&format!("test {name}"))),
            "with {bits} bits: {report}"
        );
    }
}
