"""Training part models: the quadruple siamese network of Kwon, Narasimha and Savarese."""
