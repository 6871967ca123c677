//! Cross-validation, then a grid search over C and gamma.

use gramsvm::io::Reader;
use gramsvm::{Grid, Metric, Params, Scaling, Search, Svc, cross_validate, k_fold};

fn main() -> gramsvm::Result<()> {
    let data = Reader::new().read(concat!(env!("CARGO_MANIFEST_DIR"), "/data/iris.csv"))?;
    let base = Params::from(Svc::new().scale(Scaling::Standard));
    let folds = k_fold(data.samples.n_rows(), &data.targets, 5, 0)?;
    println!(
        "F1 of the defaults: {:.3?}",
        cross_validate(&base, &data.samples, &data.targets, &folds, Metric::F1)?
    );

    let candidates = Grid::default().with_defaults(&base, &data.samples)?.candidates(&base);
    let (outcome, model) = Search::new(candidates, folds).fit(&data.samples, &data.targets, None)?;
    println!(
        "the best is C {} with {}: accuracy {:.4}",
        model.params().c,
        model.kernel(),
        outcome.means[outcome.best]
    );
    Ok(())
}
