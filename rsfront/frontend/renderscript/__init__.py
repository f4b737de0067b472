"""Parses RenderScript, and decodes clang's AST into `rsfront.syntax` trees."""
