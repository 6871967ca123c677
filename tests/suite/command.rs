//! The command, run as a user runs it.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::devices;

/// A scratch folder with a copy of `data/`.
pub struct Shell(TempDir);

impl Shell {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("data")).unwrap();
        for entry in
            Path::new(env!("CARGO_MANIFEST_DIR")).join("data").read_dir().unwrap().map(Result::unwrap)
        {
            std::fs::copy(entry.path(), folder.path().join("data").join(entry.file_name())).unwrap();
        }
        Self(folder)
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gramsvm"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.ok_with_remarks(arguments).0
    }

    /// Standard output and standard error.
    #[track_caller]
    pub fn ok_with_remarks(&self, arguments: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "gramsvm {arguments}: {}", String::from_utf8_lossy(&stderr));
        (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, arguments: &str, words: &str) {
        let Output { status, stderr, .. } = self.command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&stderr);
        assert!(
            matches!(status.code(), Some(1 | 2)) && message.contains(words),
            "gramsvm {arguments}: {message}"
        );
    }
}

#[test]
fn a_model_from_any_device_predicts_on_any() {
    let shell = Shell::new();
    let truth: Vec<String> = shell.read("data/iris.test").lines().map(|line| line[..1].to_owned()).collect();
    for (trainer, predictor) in devices().into_iter().zip(devices().into_iter().rev()) {
        let trained =
            shell.json(&format!("train data/iris.train -o m --test data/iris.test --device {trainer}"));
        assert!(trained["report"]["device"].as_str().unwrap().starts_with(&trainer.to_string()));
        let predicted = shell.ok(&format!("predict m data/iris.test --device {predictor}"));
        let accuracy =
            predicted.lines().zip(&truth).filter(|(found, label)| found == label).count() as f64 / 30.0;
        assert!(
            accuracy > 0.9
                && trained["test"]["accuracy"] == accuracy
                && shell.json("evaluate m data/iris.test")["accuracy"] == accuracy
        );
    }
}

#[test]
fn each_task_reports_what_suits_it() {
    let shell = Shell::new();
    for (task, key) in [
        ("svc", "confusion"),
        ("nu-svc", "precision"),
        ("svr", "rmse"),
        ("nu-svr", "r2"),
        ("one-class", "outliers"),
    ] {
        shell.ok(&format!("train data/iris.train -o m --task {task} --kernel poly --coef0 1 --degree 2 --scale range --solver clarabel"));
        assert!(!shell.json("evaluate m data/iris.test")[key].is_null());
        assert_eq!(shell.ok("predict m data/iris.test").lines().count(), 30);
    }
}

#[test]
fn scores_probabilities_and_weights() {
    let shell = Shell::new();
    shell.write("w", "1\n".repeat(80) + &"0\n".repeat(40));
    shell.ok("train data/iris.train -o m --probability --weights w --class-weight 0=2,1=0.5");
    let table = shell.ok("predict m data/iris.test --scores --probabilities");
    assert!(
        table
            .lines()
            .all(|line| line.split('\t').count() == 7 && line.ends_with("\t0") && !line.starts_with('2'))
    );
}

#[test]
fn a_precomputed_kernel_is_read_in_libsvms_form() {
    let shell = Shell::new();
    shell.write("k", "5 0:1 1:4 2:2\n7 0:2 1:2 2:9\n");
    shell.write("t", "7 0:? 1:1 2:8\n5 0:? 1:4 2:0\n");
    shell.ok("train k -o m --kernel precomputed");
    assert_eq!(shell.ok("predict m t"), "7\n5\n");
    shell.write("short", "7 0:? 1:1 2:8\n5 0:? 1:4\n");
    shell.fails("predict m short", "line 2: the row ends at index 1");

    shell.write("subset", "7 0:3 1:0 2:2 3:9 4:1\n5 0:2 1:0 2:4 3:2 4:1\n");
    shell.write("wide", "7 1:50 2:1 3:8 4:0\n5 1:0 2:4 3:0 4:50\n");
    shell.ok("train subset -o m --kernel precomputed");
    assert_eq!(shell.ok("predict m wide"), "7\n5\n");
    shell.fails("predict m t", "up to index 3");
    for number in ["0", "1.5", "3"] {
        shell.write("k", format!("5 0:{number} 1:4 2:2\n7 0:2 1:2 2:9\n"));
        shell.fails("train k -o m --kernel precomputed", "line 1: the row's serial number");
    }
}

#[test]
fn failures_name_their_cause_and_lose_nothing() {
    let shell = Shell::new();
    shell.write("m", "precious");
    shell.write("bad", "1 1:1\n2 1:x\n");
    shell.fails("train bad -o m", "bad, line 2");
    shell.fails("train data/iris.train -o m --c -1", "c is -1");
    shell.fails("train absent -o m", "absent");
    shell.fails("train data/iris.train -o nowhere/m", "folder does not exist");
    shell.fails("train data/iris.train -o data/../data/iris.train", "would replace the input");
    shell.fails("predict data/iris.test m", "not a model file");
    assert_eq!(shell.read("m"), "precious");
}

#[test]
fn looking_for_adapters_without_a_desktop_prints_nothing() {
    let mut command = Shell::new().command("devices");
    command
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env_remove("XDG_RUNTIME_DIR")
        .env_remove("WAYLAND_DISPLAY");
    assert_cmd::Command::from(command).assert().success().stderr("");
}

#[test]
fn a_useless_model_draws_a_warning() {
    let shell = Shell::new();
    for (flags, words) in
        [("--gamma 1e6", "nearly the identity"), ("--gamma 0", "every training row the class")]
    {
        let output = shell.command(&format!("train data/iris.train -o m {flags}")).output().unwrap();
        assert!(
            output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}

#[test]
fn without_an_adapter_gpu_names_the_remedy_and_auto_uses_the_cpu() {
    let shell = Shell::new();
    let without = |device: &str| {
        assert_cmd::Command::from(shell.command(&format!("train data/iris.train -o m --device {device}")))
            .env("WGPU_BACKEND", "noop")
            .assert()
    };
    let remedy = if cfg!(feature = "gpu") { "mesa-vulkan-drivers" } else { "gpu feature" };
    assert!(String::from_utf8_lossy(&without("gpu").failure().get_output().stderr).contains(remedy));
    without("auto").success();
    assert!(shell.json("devices")["cpu"]["threads"].as_u64() >= Some(1));
}

#[test]
fn standard_input_is_read_and_a_closed_pipe_is_quiet() {
    let shell = Shell::new();
    assert_cmd::Command::from(shell.command("train - -o m"))
        .write_stdin(shell.read("data/iris.train"))
        .assert()
        .success();
    shell.write("many", shell.read("data/iris.train").repeat(200));
    let mut child = shell
        .command("predict m many --scores")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn an_update_that_fails_leaves_the_checkpoint() {
    let shell = Shell::new();
    shell.ok("train data/iris.train -o m --checkpoint kept");
    shell.write("bad.svm", "1 1:x\n");
    shell.fails("update kept data/iris.test -o m --test bad.svm", "bad.svm");
    assert_eq!(shell.json("update kept data/iris.test -o m")["rows_kept"], 150);
}

#[test]
fn cross_validation_refuses_what_training_does() {
    let shell = Shell::new();
    shell.write("weights", "1\n".repeat(50) + &"0\n".repeat(100));
    shell.fails("cross-validate data/iris.csv --weights weights", "only one class");
}

#[cfg(unix)]
#[test]
fn a_signal_during_a_write_leaves_the_old_file_and_no_other() {
    use std::os::unix::process::ExitStatusExt;

    let shell = Shell::new();
    // The matrix would take 40 GB, so the write cannot end before the signal arrives.
    gramsvm::io::write_npy(shell.path("x.npy"), &crate::generate::noise(100_000, 2, 1)).unwrap();
    shell.write("k.npy", "old");
    let count_files = || shell.path("").read_dir().unwrap().count();
    let before = count_files();
    for (name, number) in [("INT", 2), ("TERM", 15)] {
        let mut child = shell.command("gram x.npy -o k.npy --device cpu").spawn().unwrap();
        while count_files() == before {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Command::new("sh").arg("-c").arg(format!("kill -{name} {}", child.id())).status().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        assert_eq!(count_files(), before);
        assert_eq!(shell.read("k.npy"), "old");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_gzip_of_more_than_memory_holds_is_refused() {
    use crate::readers::gzip;

    let shell = Shell::new();
    let mut npy = tempfile::tempfile().unwrap();
    ndarray_npy::write_zeroed_npy::<f64, _>(&npy, (1 << 27, 2)).unwrap();
    std::io::Seek::rewind(&mut npy).unwrap();
    let mut npy_header = [0; 128];
    std::io::Read::read_exact(&mut npy, &mut npy_header).unwrap();
    let files: [(&[u8], &str, &str); 4] = [
        (b"", "1 1:1\n2\n", "do not fit in memory"),
        (b"x,y\n", "1,a\n2,b\n", "do not fit in memory"),
        (b"x,y\n1,a\n2,b\n3,\"", "1,a\n2,b\n", "quotation mark"),
        (&npy_header, "\0\0\0\0\0\0\0\0", "do not fit in memory"),
    ];
    for (start, rows, words) in files {
        // The members of a gzip file follow each other, so 2 GiB take the time of compressing 1 MiB.
        let mebibyte = gzip(rows.repeat(1 << 17));
        shell.write("big.gz", [gzip(start), mebibyte.repeat(2048)].concat());
        let output = Command::new("sh")
            .args(["-c", "ulimit -v 800000 && exec $0 train big.gz -o m", env!("CARGO_BIN_EXE_gramsvm")])
            .env("RAYON_NUM_THREADS", "2")
            .current_dir(shell.path(""))
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(words), "{rows:?}: {message}");
    }
}

#[test]
fn the_index_base_can_be_stated() {
    let shell = Shell::new();
    shell.write("from-zero", "1 1:1\n2 2:1\n3 3:1\n");
    shell.write("from-one", "1 2:1\n2 3:1\n");
    shell.ok("train from-zero -o m --task svc --index-base 0");
    assert!(
        shell.ok_with_remarks("predict m from-one").1.contains("warning: from-one: the file has no index 0")
    );
    assert_eq!(shell.ok_with_remarks("predict m from-one --index-base 1"), ("1\n2\n".into(), String::new()));
    shell.write("with-zero", "1 1:1\n2 0:1\n");
    shell.fails("train with-zero -o m --index-base 1", "line 2: there is an index 0");
}

#[test]
fn a_failed_trial_is_shown_as_failed() {
    let shell = Shell::new();
    shell.write("rows", (0..40).map(|row| format!("{} 1:{row}\n", u8::from(row < 10))).collect::<String>());
    let tune = "tune rows -o m --task nu-svc --nu 0.2,0.9 --gamma 1";
    let (table, remarks) = shell.ok_with_remarks(tune);
    let marks: Vec<_> =
        table.lines().skip(1).take(2).filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(marks, ["best", "failed"]);
    assert!(remarks.contains("5 fits failed") && !remarks.contains("converged"), "{remarks}");
    let candidates = &shell.json(tune)["candidates"];
    assert_eq!(candidates[0]["trials"][0]["status"], "converged");
    assert_eq!(candidates[1]["trials"][0]["status"], "failed");
    shell.fails("cross-validate rows --task nu-svc --nu 0.9", "infeasible");
}

#[test]
fn messages_name_flags_where_the_library_names_its_options() {
    let shell = Shell::new();
    shell.write("marks.csv", "x;y\n1,234;a\n2,345;b\n");
    shell.fails("train marks.csv -o m", "with --decimal");
    shell.write("slip.csv", "x,y\n1,a\n2,b\n3,a\nfour,b\n");
    shell.fails("train slip.csv -o m", "in --categorical or --ignore");
    shell.write("zero.svm", "1 0:1\n2 1:1\n");
    shell.fails("train zero.svm -o m --index-base 1", "but --index-base says");
    let (_, remarks) = shell.ok_with_remarks("train data/iris.csv -o m --task one-class");
    assert!(remarks.contains("; --target names one"), "{remarks}");
    shell.fails("cross-validate data/iris.csv --task one-class", "in a column that --target names");
}

#[test]
fn arrays_train_with_a_file_of_labels() {
    let shell = Shell::new();
    let (x, y) = crate::generate::blobs(60, 3, 2, 3.0, 1);
    ndarray_npy::write_npy(shell.path("X.npy"), &x.mapv(|value| value as f32)).unwrap();
    ndarray_npy::write_npy(shell.path("y.npy"), &y.mapv(|class| class as i64)).unwrap();
    let names: String = y.iter().map(|&class| ["\"no, sir\"\r\n", "yes\r\n"][class]).collect();
    shell.write("y.csv", format!("\u{feff}answer\r\n{names}"));

    shell.ok("train X.npy --labels y.csv --scale none --gamma 0.5 -o direct");
    shell.ok("gram X.npy --gamma 0.5 -o K.npy");
    shell.ok("train K.npy --labels y.npy --kernel precomputed -o precomputed");
    let [direct, precomputed] =
        ["direct", "precomputed"].map(|name| gramsvm::Model::load(shell.path(name)).unwrap());
    assert_eq!(direct.labels()[0].to_string(), "no, sir");
    assert_eq!(direct.support(), precomputed.support());
    for arguments in ["direct X.npy --labels y.csv", "precomputed K.npy --labels y.npy"] {
        assert_eq!(shell.json(&format!("evaluate {arguments}"))["accuracy"], 1.0);
    }

    shell.write("short", "1\n2\n");
    shell.write("indexed", "0,a\n1,b\n");
    shell.fails("train K.npy --kernel precomputed -o m", "--labels");
    shell.fails("train X.npy --labels short -o m", "60 rows, but this file has 2 targets");
    shell.fails("train X.npy --labels indexed -o m", "line 1: \"0,a\" is not one target");
    shell.fails("train X.npy --labels y.csv --task ridge -o m", "line 2: \"no, sir\" is not a finite number");
    shell.fails("train X.npy --labels y.csv -o y.csv", "y.csv");
}

#[test]
fn ridge_and_each_kernel_work_with_their_defaults() {
    let shell = Shell::new();
    let iris = "data/iris.csv";
    for kernel in gramsvm::Kernel::NAMES.iter().filter(|&&name| name != "precomputed") {
        shell.ok(&format!("train {iris} --kernel {kernel} -c 10 -o m"));
        assert!(shell.json(&format!("evaluate m {iris}"))["accuracy"].as_f64().unwrap() > 0.8, "{kernel}");
    }
    shell.ok(&format!("tune {iris} --task ridge --target 4 --alpha 0.1,1 -o m"));
    assert!(shell.json(&format!("evaluate m {iris}"))["r2"].as_f64().unwrap() > 0.9);
}
