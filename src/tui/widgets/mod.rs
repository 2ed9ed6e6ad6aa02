//! Pieces that screens and dialogs are made of.

pub mod canvas;
pub mod chart;
pub mod completion;
pub mod form;
pub mod list;
pub mod table;
pub mod text_field;
