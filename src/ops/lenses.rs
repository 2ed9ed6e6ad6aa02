//! Makes each queue's lens from the config, loading the Protobuf schemas that it names.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use prost_reflect::DescriptorPool;

use super::Setup;
use crate::config::ProtobufSource;
use crate::decode::failure::Conventions;
use crate::decode::{Lens, Recipe, Schema};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the Protobuf schema for '{queues}' can't be used: {cause}")]
pub struct SchemaError {
    queues: String,
    cause: String,
}

type Loaded = OnceLock<Result<Arc<Schema>, SchemaError>>;

#[derive(Clone)]
pub struct Lenses {
    conventions: Arc<Conventions>,
    schemas: Arc<[(ProtobufSource, Loaded)]>,
    folder: PathBuf,
    pub recipe: Recipe,
}

impl Lenses {
    pub fn new(setup: &Setup, recipe: Recipe) -> Self {
        Self {
            conventions: Conventions(setup.config.failures.clone()).into(),
            schemas: setup
                .config
                .protobuf
                .iter()
                .map(|source| (source.clone(), OnceLock::new()))
                .collect(),
            folder: setup.config_file.path().parent().unwrap_or(Path::new("")).into(),
            recipe,
        }
    }

    pub fn for_queue(&self, queue: &str) -> Result<Arc<Lens>, SchemaError> {
        let schema = self.schemas.iter().find(|(source, _)| source.queues.matches(queue)).map(
            |(source, loaded)| {
                let error = |cause| SchemaError { queues: source.queues.as_str().into(), cause };
                loaded
                    .get_or_init(|| load(source, &self.folder).map(Arc::new).map_err(error))
                    .clone()
            },
        );
        Ok(Lens { schema: schema.transpose()?, ..self.schemaless(queue) }.into())
    }

    pub fn schemaless(&self, queue: &str) -> Lens {
        Lens {
            queue: queue.into(),
            conventions: self.conventions.clone(),
            schema: None,
            recipe: self.recipe.clone(),
        }
    }
}

fn load(source: &ProtobufSource, folder: &Path) -> Result<Schema, String> {
    let locate = |paths: &[PathBuf]| -> Result<Vec<_>, String> {
        let whole = paths.iter().map(|path| folder.join(path));
        whole
            .map(|path| path.canonicalize().map_err(|error| format!("{}: {error}", path.display())))
            .collect()
    };
    let is_proto = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("proto"))
    };
    let (protos, sets): (Vec<_>, Vec<_>) = locate(&source.files)?.into_iter().partition(is_proto);
    let mut includes = locate(&source.include)?;
    includes.extend(protos.iter().filter_map(|path| Some(path.parent()?.into())));

    // Only its debug form names the file and the line.
    let compiled = protox::compile(&protos, includes).map_err(|error| format!("{error:?}"))?;
    let mut pool =
        DescriptorPool::from_file_descriptor_set(compiled).map_err(|error| error.to_string())?;
    for path in sets {
        let bytes = std::fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        pool.decode_file_descriptor_set(&*bytes)
            .map_err(|error| format!("{} is not a descriptor set: {error}", path.display()))?;
    }
    Schema::new(pool, source.message.as_deref())
}
