//! Runs the commands that the manual and the help show, and checks the files that the command writes.

use gramsvm::{Gram, Kernel};
use ndarray::Array2;
use ndarray_npy::read_npy;

use crate::command::Shell;
use crate::devices;
use crate::referee::assert_within;

/// Runs each line that starts with the command's name, and returns how many there are.
fn run_all(shell: &Shell, text: &str) -> usize {
    let lines = text.lines().map(|line| line.trim().replace("cargo run --release --", "gramsvm"));
    let commands: Vec<String> = lines
        .filter_map(|line| Some(line.strip_prefix("gramsvm ")?.split(['#', '>']).next()?.to_owned()))
        .collect();
    commands
        .iter()
        .filter(|command| devices().len() > 1 || !command.contains("gpu"))
        .for_each(|command| _ = shell.ok(command));
    commands.len()
}

#[test]
fn the_manuals_commands_run() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let run = |page| {
        let text = std::fs::read_to_string(page).unwrap();
        run_all(
            &Shell::new(),
            &text.split("```sh\n").skip(1).filter_map(|block| block.split("```").next()).collect::<String>(),
        )
    };
    assert!(
        pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")).map(run).sum::<usize>()
            > 10
    );
}

#[test]
fn every_subcommand_has_examples_that_run() {
    let shell = Shell::new();
    let help = shell.ok("--help");
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "));
    for name in
        listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help").chain([""])
    {
        assert!(
            run_all(&shell, shell.ok(&format!("{name} --help")).split("\nExample").nth(1).unwrap()) > 0,
            "{name}"
        );
    }
}

#[test]
fn a_streamed_matrix_is_the_librarys() {
    let shell = Shell::new();
    let x = crate::generate::noise(2100, 2, 1);
    gramsvm::io::write_npy(shell.path("x.npy"), &x).unwrap();
    let expected = Gram::new(Kernel::rbf(0.5)).compute(&x, &x).unwrap();
    for device in devices() {
        shell.ok(&format!("gram x.npy -o k.npy --gamma 0.5 --device {device} --device-memory 4"));
        assert_within(&read_npy::<_, Array2<f32>>(shell.path("k.npy")).unwrap(), &expected, 1e-5);
    }
}

#[test]
fn the_default_gamma_of_a_matrix_is_one_over_the_features() {
    let shell = Shell::new();
    let x = crate::generate::noise(20, 4, 1) * 3.0;
    gramsvm::io::write_npy(shell.path("x.npy"), &x).unwrap();
    for (flag, gamma) in [("", 0.25), ("--gamma scale", 0.25 / x.var(0.0))] {
        shell.ok(&format!("gram x.npy -o k.npy {flag}"));
        let expected = Gram::new(Kernel::rbf(gamma)).compute(&x, &x).unwrap();
        assert_within(&read_npy::<_, Array2<f32>>(shell.path("k.npy")).unwrap(), &expected, 1e-5);
    }
}

#[test]
fn labels_stay_text_in_pictures_and_spreadsheets() {
    let shell = Shell::new();
    shell.write("t.csv", "<b>x</b>,y,kind\n0,0,=1+1\n0,1,=1+1\n5,5,<script>&\u{1}\n5,6,<script>&\u{1}\n");
    shell.ok("train t.csv -o m");
    shell.ok("plot m t.csv -o p.svg");
    let svg = shell.read("p.svg");
    assert!(
        svg.contains("&lt;script&gt;&amp;")
            && svg.contains("support vector")
            && !svg.contains(['\u{1}'])
            && !svg.contains("<b>")
    );
    shell.ok("predict m t.csv -o p.csv");
    assert!(
        shell.read("p.csv").starts_with("prediction\n'=1+1\n")
            && shell.ok("predict m t.csv").starts_with("=1+1\n")
    );
}

#[test]
fn a_continuous_target_selects_regression_and_every_task_has_a_picture() {
    let shell = Shell::new();
    shell.write(
        "t.csv",
        (0..60).fold("x,price\n".to_owned(), |text, row| {
            text + &format!("{row},{}\n", 2e5 + 1e5 * (f64::from(row) / 9.0).sin())
        }),
    );
    let trained = shell.json("train t.csv -o m --test-fraction 0.25");
    assert!(trained["params"]["task"] == "svr" && trained["test"]["r2"].as_f64() > Some(0.9));
    for (data, flags, colours) in [
        ("t.csv", "", &[BLUE, INK][..]),
        ("t.csv", "--task one-class --ignore price", &[BLUE, ORANGE, INK]),
        ("data/iris.csv", "--target 1 --task nu-svr", &[BLUE, VERMILION, INK]),
        ("data/iris.csv", "--multi-class ovr", &[BLUE, ORANGE, GREEN, INK]),
    ] {
        shell.ok(&format!("train {data} -o m {flags}"));
        shell.ok(&format!("plot m {data} -o p.png"));
        let pixels = chart_pixels(&shell.path("p.png"));
        for colour in colours {
            let count = pixels.iter().filter(|&pixel| pixel == colour).count();
            assert!(count >= 100, "{flags}: the chart has {count} pixels of {colour:?}");
        }
    }
}

/// The first class, or rows within a regression's tube.
const BLUE: [u8; 3] = [0, 114, 178];
/// The second and third classes.
const ORANGE: [u8; 3] = [230, 159, 0];
const GREEN: [u8; 3] = [0, 158, 115];
/// Rows outside the tube.
const VERMILION: [u8; 3] = [213, 94, 0];
/// The boundary, or a regression's curve.
const INK: [u8; 3] = [30, 30, 30];

/// The pixels between a picture's axes, which leaves out its text and its legend.
fn chart_pixels(path: &std::path::Path) -> Vec<[u8; 3]> {
    let file = std::io::Cursor::new(std::fs::read(path).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut bytes).unwrap();
    assert_eq!((frame.width, frame.height, frame.color_type), (1000, 660, png::ColorType::Rgb));
    let (pixels, _) = bytes.as_chunks::<3>();
    (70..600).flat_map(|row| &pixels[1000 * row..][90..780]).copied().collect()
}
