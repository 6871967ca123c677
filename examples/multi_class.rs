//! The three ways to tell more than two classes apart, on the same held-out rows.

use gramsvm::io::Reader;
use gramsvm::{Metric, MultiClass, Params, Scaling, Svc, train_test_split};

fn main() -> gramsvm::Result<()> {
    let data = Reader::new().read(concat!(env!("CARGO_MANIFEST_DIR"), "/data/iris.csv"))?;
    let split = train_test_split(data.samples.n_rows(), &data.targets, 0.3, 0)?;
    let (train, test) = data.split(&split)?;
    for way in [MultiClass::OneVsOne, MultiClass::OneVsRest, MultiClass::CrammerSinger] {
        let params = Params::from(Svc::new().scale(Scaling::Standard).multi_class(way));
        let model = params.fit(&train.samples, &train.targets, None)?;
        let accuracy = Metric::BalancedAccuracy.of(&model, &test.samples, &test.targets)?;
        println!("{way}: {} support vectors, balanced accuracy {accuracy:.4}", model.support().len());
    }
    Ok(())
}
